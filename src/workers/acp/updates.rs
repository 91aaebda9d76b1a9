//! Reading what an agent reports.

use callboard_actors::{
    PlanStep, StopReason, Usage,
    worker::{Cost, ToolUpdate, Update},
};
use serde::Deserialize;
use serde_json::Value;

use super::text_of;

pub(super) fn read(update: &Value) -> Update {
    match update["sessionUpdate"].as_str().unwrap_or_default() {
        "agent_message_chunk" => Update::Text(text_of(&update["content"])),
        "agent_thought_chunk" => Update::Thought(text_of(&update["content"])),
        "tool_call" | "tool_call_update" => Update::Tool(tool(update)),
        "plan" => Update::Plan(update["entries"].as_array().into_iter().flatten().filter_map(step).collect()),
        "usage_update" => Cost::deserialize(&update["cost"]).map_or(Update::Alive, Update::Cost),
        _ => Update::Alive,
    }
}

fn step(entry: &Value) -> Option<PlanStep> {
    Some(PlanStep::new(entry["content"].as_str()?, entry["status"].as_str().unwrap_or("pending")))
}

pub(super) fn tool(call: &Value) -> ToolUpdate {
    let text = |key: &str| call[key].as_str().map(str::to_owned);
    let shown = call["content"].as_array().into_iter().flatten().filter_map(|item| match item["type"].as_str()? {
        "content" => Some(text_of(&item["content"])),
        "diff" => Some(format!("[diff: {}]", item["path"].as_str()?)),
        _ => None,
    });
    let raw = || text("rawOutput").or_else(|| call.get("rawOutput").filter(|raw| !raw.is_null()).map(Value::to_string));
    ToolUpdate {
        id: text("toolCallId").unwrap_or_default(),
        title: text("title"),
        kind: text("kind"),
        status: text("status"),
        input: call.get("rawInput").filter(|input| !input.is_null()).cloned(),
        output: shown.reduce(|all, more| all + "\n" + &more).or_else(raw),
    }
}

pub(in crate::workers) fn stop_reason(word: &str) -> StopReason {
    match StopReason::from(word) {
        _ if word == "max_turn_requests" => StopReason::MaxTurns,
        // These say that a turn is not over, and this one is.
        StopReason::Running | StopReason::Permission => StopReason::EndTurn,
        reason => reason,
    }
}

/// Agents differ on whether `inputTokens` includes cached ones, so the total settles it where there is one.
pub(in crate::workers) fn usage_of(usage: &Value) -> Option<Usage> {
    let count = |key: &str| usage[key].as_u64();
    let (input, output) = (count("inputTokens")?, count("outputTokens")?);
    let total = count("totalTokens").unwrap_or(0);
    let output =
        output.saturating_add(count("thoughtTokens").unwrap_or(0)).min(total.saturating_sub(input)).max(output);
    Some(Usage::new(input.max(total.saturating_sub(output)), output))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cached_and_thought_tokens_are_counted_once() {
        let table = [
            (json!({"inputTokens": 5, "outputTokens": 2}), (5, 2)),
            (json!({"inputTokens": 5, "outputTokens": 2, "cachedReadTokens": 90, "totalTokens": 97}), (95, 2)),
            (json!({"inputTokens": 95, "outputTokens": 2, "cachedReadTokens": 90, "totalTokens": 97}), (95, 2)),
            (json!({"inputTokens": 5, "outputTokens": 2, "thoughtTokens": 1, "totalTokens": 8}), (5, 3)),
            (json!({"inputTokens": 5, "outputTokens": 2, "thoughtTokens": 1, "totalTokens": 7}), (5, 2)),
        ];
        for (usage, (input, output)) in table {
            assert_eq!(usage_of(&usage), Some(Usage::new(input, output)), "{usage}");
        }
        assert_eq!(usage_of(&json!("many")), None);
    }
}
