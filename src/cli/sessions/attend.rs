//! `callboard sessions watch`, `wait` and `steer`: attending to a turn that runs elsewhere.

use std::{process::ExitCode, time::Duration};

use super::find_job;
use crate::{
    Error, Prompt, Result, Runtime, SessionId, SessionStatus, StatusQuery, WaitQuery, WaitedSession,
    cli::{ask::Permissions, changes, follow::Follow, terminal, transcript::Transcript, wording},
};

#[derive(clap::Args)]
pub(super) struct Wait {
    #[arg(required = true, value_name = "SESSION")]
    sessions: Vec<String>,
    /// How many of them to wait for
    #[arg(long, value_parser = ["any", "all"], default_value = "any")]
    until: String,
    /// The same as --until all
    #[arg(long, conflicts_with = "until")]
    all: bool,
    /// Give up after this many milliseconds, and exit with 1
    #[arg(long, visible_alias = "timeout", value_name = "MS")]
    wait_ms: Option<u64>,
}

pub(super) async fn wait(runtime: &Runtime, args: Wait, json: bool) -> Result<ExitCode> {
    let mut ids = Vec::new();
    for name in &args.sessions {
        ids.push(find_job(runtime, name).await?);
    }
    let is_for_all = args.all || args.until == "all";
    let mut query = if is_for_all { WaitQuery::all(ids) } else { WaitQuery::any(ids) };
    query.wait_ms = args.wait_ms;
    let waited = runtime.wait(query).await?;
    if json {
        terminal::json(&waited)?;
    } else {
        let row = |WaitedSession { session, .. }: &WaitedSession| {
            [
                session.session_id.to_string(),
                session.agent_id.clone(),
                wording::standing(session),
                session.title.clone(),
            ]
        };
        terminal::table(["SESSION", "AGENT", "STATUS", "TITLE"], waited.sessions.iter().map(row))?;
    }
    let ready = waited.sessions.iter().filter(|one| one.done || one.session.waiting).count();
    let wanted = if is_for_all { waited.sessions.len() } else { 1 };
    Ok(if ready >= wanted { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Shows the running turn and those behind it, or else the last one, and ends as `run` would have.
pub(super) async fn watch(runtime: &Runtime, id: &SessionId, json: bool) -> Result<ExitCode> {
    let (how, mut last) = (Follow { quiet: json, permissions: Permissions::Ask }, None);
    while let Some(running) = Transcript::read(runtime, id).await?.running() {
        last = Some(how.watch(&runtime.turn(id, &running.id).await?).await?);
    }
    let followed = match last {
        Some(followed) => followed,
        None => {
            let latest = runtime.status(id, StatusQuery::default()).await?.turn;
            let latest = latest.ok_or_else(|| Error::invalid(format!("session {id} has had no prompt")))?;
            how.watch(&runtime.turn(id, &latest.request_id).await?).await?
        }
    };
    if !json {
        changes::conclude(&followed.turn);
    }
    followed.finish(json)
}

pub(super) async fn steer(runtime: &Runtime, id: &SessionId, words: String, json: bool) -> Result<()> {
    let was_busy = runtime.status(id, StatusQuery::default()).await?.session.status == SessionStatus::Busy;
    // With no turn running it is an ordinary prompt, which must not end with this command.
    let turn = runtime.submit(id, Prompt::new(words).steering().in_background()).await?;
    if json {
        return terminal::json(&turn.wait(Some(Duration::ZERO)).await?);
    }
    let how = if was_busy { "sent" } else { "nothing was running, so it is a new turn in the background" };
    terminal::note(format_args!("{how}: callboard sessions watch {id}"));
    Ok(())
}
