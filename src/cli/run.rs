//! `callboard run`: one prompt.

use std::process::ExitCode;

use callboard_actors::flow::FanOut;

use super::{
    Global, changes, contest,
    conversation::{Conversation, Opening, Settings, with_conversation},
    follow::{Follow, leave},
    stdin,
};
use crate::{Error, Prompt, Result};

/// Send one prompt and stream the answer
#[derive(clap::Args)]
pub(super) struct Args {
    /// What to ask. Piped standard input is added to it
    prompt: Vec<String>,
    #[command(flatten)]
    opening: Opening,
    #[command(flatten)]
    settings: Settings,
    /// With several agents, the one that picks the best change or combines the answers
    #[arg(long, value_name = "ID")]
    judge: Option<String>,
    /// Stop the turn after this many milliseconds
    #[arg(long, value_name = "MS")]
    timeout: Option<u64>,
}

pub(super) async fn run(
    Args { prompt, mut opening, settings, judge, timeout }: Args,
    global: &Global,
) -> Result<ExitCode> {
    if opening.agent.len() < 2 && judge.is_some() {
        return Err(Error::invalid("--judge needs several agents; give -a for each"));
    }
    if opening.agent.len() > 1 && opening.from.is_some() {
        return Err(Error::invalid("--from takes one agent, since a workspace has one owner at a time"));
    }
    let mut fan_out = FanOut::new(opening.agent.iter().map(String::as_str));
    fan_out.judge_agent_id = judge;
    opening.agent.truncate(1);
    with_conversation(global, None, opening, settings, async |talk| match fan_out.targets.len() {
        ..2 => once(talk, &prompt, timeout, global).await,
        _ => {
            let prompt = read_prompt(&talk, &prompt, timeout).await?;
            contest::run(talk, fan_out, prompt, global).await
        }
    })
    .await
}

/// Sends `words` and what is piped in, and shows the turn.
pub(super) async fn once(
    mut conversation: Conversation,
    words: &[String],
    timeout_ms: Option<u64>,
    global: &Global,
) -> Result<ExitCode> {
    let prompt = read_prompt(&conversation, words, timeout_ms).await?;
    let turn = conversation.send(prompt).await?;
    if conversation.background {
        return leave(&turn, global.json).await;
    }
    let how = Follow { quiet: global.json, permissions: conversation.permissions };
    let followed = how.turn(&turn).await?;
    followed.sum_up();
    if !global.json {
        changes::conclude(&followed.turn);
    }
    if followed.turn.failure.is_none() {
        super::resume::hint(&conversation);
    }
    followed.finish(global.json)
}

async fn read_prompt(conversation: &Conversation, words: &[String], timeout_ms: Option<u64>) -> Result<Prompt> {
    let piped = stdin::prompt(conversation.runtime.limits().max_prompt_bytes).await?;
    let parts: Vec<String> = [words.join(" "), piped].into_iter().filter(|part| !part.trim().is_empty()).collect();
    if parts.is_empty() && conversation.files.is_empty() {
        return Err(Error::invalid("there is no prompt; give one as an argument, or pipe it in"));
    }
    let mut prompt = Prompt::new(parts.join("\n\n"));
    prompt.timeout_ms = timeout_ms;
    Ok(prompt)
}
