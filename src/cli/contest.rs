//! `callboard run` with several agents: one job, side by side.

use std::process::ExitCode;

use callboard_actors::flow::FanOut;
use serde_json::Value;

use super::{
    Global, changes,
    conversation::Conversation,
    follow::{Follow, leave},
    terminal::{self, one_line},
    wording,
};
use crate::{Prompt, Result};

pub(super) async fn run(
    mut conversation: Conversation,
    mut fan_out: FanOut,
    prompt: Prompt,
    global: &Global,
) -> Result<ExitCode> {
    // A misspelt name would otherwise show only when the others have done their work.
    for target in &fan_out.targets {
        conversation.runtime.find_agent(Some(&target.agent_id))?;
    }
    (fan_out.cwd, fan_out.workspace) = (conversation.cwd.clone(), conversation.workspace);
    (fan_out.permissions, fan_out.sandbox) = conversation.narrowing.bounds();
    let prompt = conversation.complete(prompt);
    let turn = conversation.runtime.submit_fanout(fan_out, prompt).await?;
    if conversation.background {
        return leave(&turn, global.json).await;
    }
    let followed = Follow { quiet: global.json, permissions: conversation.permissions }.turn(&turn).await?;
    if !global.json {
        let results = followed.turn.extra.get("results").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let best = followed.turn.extra.get("best").and_then(Value::as_u64).and_then(|best| results.get(best as usize));
        for result in results {
            terminal::note(standing(result, best == Some(result)));
        }
        if let Some((id, workspace)) = best.and_then(|best| best["sessionId"].as_str().zip(best.get("workspace"))) {
            changes::hint(&id.into(), workspace);
        }
    }
    followed.finish(global.json)
}

/// One target's result on a line.
fn standing(result: &Value, is_best: bool) -> String {
    let text = |name: &str| result[name].as_str().map(one_line);
    let facts =
        [text("error"), wording::check(&result["receipt"]), wording::size(&result["workspace"]), text("sessionId")];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    format!("{} {}: {facts}", if is_best { "best" } else { "    " }, text("agentId").unwrap_or_default())
}
