//! Reading what an agent reports.

use callboard_actors::{
    PlanStep, StopReason, Usage, headline,
    worker::{Cost, Edit, ToolUpdate, Update},
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    signals::{COMMAND_FIELDS, DETACH_FIELDS, OUTPUT_PIECE, PATH_FIELDS},
    text_of,
};

const NOTICE_CHARS: usize = 2000;

pub(super) fn read(update: &Value) -> Update {
    match update["sessionUpdate"].as_str().unwrap_or_default() {
        "agent_message_chunk" => {
            Update::Text { text: text_of(&update["content"]), message: update["messageId"].as_str().map(str::to_owned) }
        }
        "agent_thought_chunk" => Update::Thought(text_of(&update["content"])),
        "tool_call" | "tool_call_update" => Update::Tool(tool(update)),
        "plan" => Update::Plan(update["entries"].as_array().into_iter().flatten().filter_map(step).collect()),
        "usage_update" => {
            Update::Spent { context: update["used"].as_u64(), cost: Cost::deserialize(&update["cost"]).ok() }
        }
        "notice" => notice(update),
        _ => Update::Alive,
    }
}

fn notice(update: &Value) -> Update {
    let words: Vec<_> = ["title", "description"].into_iter().filter_map(|key| update[key].as_str()).collect();
    match headline(&words.join(": ").replace(['\r', '\n'], " "), NOTICE_CHARS) {
        words if words.is_empty() => Update::Alive,
        words => Update::Warning(words),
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
    let input = &call["rawInput"];
    let located = call["locations"].as_array().into_iter().flatten().map(|location| &location["path"]);
    let paths = located.chain(PATH_FIELDS.map(|field| &input[field])).filter_map(Value::as_str);
    ToolUpdate {
        id: text("toolCallId").unwrap_or_default(),
        title: text("title"),
        kind: text("kind"),
        status: text("status"),
        input: call.get("rawInput").filter(|input| !input.is_null()).cloned().map(Into::into),
        output: shown.reduce(|all, more| all + "\n" + &more).or_else(raw),
        more_output: call.pointer(OUTPUT_PIECE).and_then(Value::as_str).map(str::to_owned),
        command: COMMAND_FIELDS.into_iter().find_map(|field| command_line(&input[field])),
        paths: paths.map(str::to_owned).collect(),
        edits: call["content"].as_array().into_iter().flatten().filter_map(edit).collect(),
        detaches: DETACH_FIELDS.into_iter().any(|field| input[field] == true),
    }
}

fn edit(item: &Value) -> Option<Edit> {
    let text = |key: &str| item[key].as_str().filter(|_| item["type"] == "diff").map(str::to_owned);
    Some(Edit { path: text("path")?, old: text("oldText"), new: text("newText").unwrap_or_default() })
}

/// A command that comes as a list of words is quoted as a shell would need it.
fn command_line(command: &Value) -> Option<String> {
    let Value::Array(words) = command else { return command.as_str().map(str::to_owned) };
    let quoted = |word: &Value| {
        let word = word.as_str().map_or_else(|| word.to_string(), str::to_owned);
        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,@+".contains(c));
        if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.iter().map(quoted).reduce(|line, word| line + " " + &word)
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
    let input = input.max(total.saturating_sub(output));
    let [read, written] = ["cachedReadTokens", "cachedWriteTokens"].map(|key| count(key).unwrap_or(0));
    let usage = Usage::new(input, output);
    Some(if read.saturating_add(written) <= input { usage.with_cache(read, written) } else { usage })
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
            let cached = usage["cachedReadTokens"].as_u64().unwrap_or(0);
            assert_eq!(usage_of(&usage), Some(Usage::new(input, output).with_cache(cached, 0)), "{usage}");
        }
        assert_eq!(usage_of(&json!("many")), None);
    }
}
