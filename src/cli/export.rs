//! `callboard sessions export`: a whole session as Markdown, or its journal as JSON.

use serde_json::json;

use super::{
    terminal::{self, one_line},
    transcript::{Exchange, Piece, Transcript, read_journal},
    wording,
};
use crate::{Result, Runtime, SessionId, wire::escapes::fenced};

pub(super) async fn print(runtime: &Runtime, id: &SessionId, json: bool) -> Result<()> {
    let session = runtime.session(id).await?;
    if json {
        let mut journal = Vec::new();
        read_journal(runtime, id, |entry| journal.push(entry)).await?;
        return terminal::json(&json!({"session": session, "journal": journal}));
    }
    terminal::print(format!("# Session {id}"))?;
    for turn in &Transcript::read(runtime, id).await?.turns {
        let blocks = blocks(turn, &session.agent_id);
        blocks.iter().filter(|block| !block.is_empty()).try_for_each(|block| terminal::print(format!("\n{block}")))?;
    }
    Ok(())
}

fn blocks(turn: &Exchange, agent: &str) -> Vec<String> {
    let at = i64::try_from(turn.accepted_at).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    let at = at.map(|at| at.strftime(", %Y-%m-%d %H:%M:%S UTC").to_string()).unwrap_or_default();
    let mut blocks = vec![format!("## Prompt{at}"), turn.input.prompt.clone()];
    blocks.extend(turn.input.attachments.iter().map(|part| format!("Attached: {}", wording::attachment(part))));
    blocks.push(format!("## {}", one_line(agent)));
    for piece in &turn.pieces {
        match piece {
            Piece::Text(text) => blocks.push(text.trim_matches('\n').to_owned()),
            Piece::Thought(text) => blocks.push(format!("> {}", text.trim().replace('\n', "\n> "))),
            Piece::Plan(steps) => {
                blocks.push(steps.iter().map(|step| format!("- {}\n", wording::step(step))).collect())
            }
            Piece::Call(call, result) => {
                blocks.push(format!("**Tool call:** {}", one_line(&call.name)));
                blocks.extend((!call.arguments.is_null()).then(|| fenced("json", &format!("{:#}", call.arguments))));
                if let Some(result) = result {
                    blocks.push((if result.is_error { "**It failed:**" } else { "**Result:**" }).into());
                    blocks.push(fenced("", &result.text));
                }
            }
            Piece::Question(asked, verdict) => {
                let (heading, detail) = wording::question(asked);
                blocks.push(format!(
                    "**Permission, {}:** {}",
                    verdict.unwrap_or(wording::UNANSWERED),
                    wording::topic(asked)
                ));
                blocks.push(fenced("", &format!("{heading}\n{detail}")));
            }
            Piece::Warning(text) => blocks.push(format!("**Warning:** {text}")),
        }
    }
    let Some(outcome) = &turn.outcome else {
        blocks.push(format!("*Not finished: {}*", turn.activity));
        return blocks;
    };
    blocks.extend(outcome.failure.as_ref().map(|error| format!("**Error:** {error}")));
    let facts: Vec<String> = wording::cut_short(outcome).into_iter().chain(wording::facts(outcome)).collect();
    blocks.extend((!facts.is_empty()).then(|| format!("*{}*", facts.join(" · "))));
    blocks
}
