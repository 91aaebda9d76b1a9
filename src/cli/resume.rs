//! `callboard resume`: going on with a stored session.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use callboard_actors::headline;

use super::{
    Global, chat,
    conversation::{Conversation, Opening, Settings, with_conversation},
    run::once,
    terminal, wording,
};
use crate::{Error, Reason, Result, SessionStatus, SessionView, StatusQuery};

/// How much of the last answer is shown as a reminder.
const RECAP_LINES: usize = 8;
const RECAP_LINE_CHARS: usize = 240;

/// Go on with a stored session: one prompt, or a chat
#[derive(clap::Args)]
pub(super) struct Args {
    /// A session's id, the end of it, or "last"
    session: String,
    /// What to ask. With none, and nothing piped in, it opens a chat
    prompt: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    /// Stop the prompt's turn after this many milliseconds
    #[arg(long, value_name = "MS", requires = "prompt")]
    timeout: Option<u64>,
}

pub(super) async fn run(Args { session, prompt, settings, timeout }: Args, global: &Global) -> Result<ExitCode> {
    with_conversation(global, Some(&session), Opening::default(), settings, async |conversation| {
        let (runtime, id) = (&conversation.runtime, conversation.session.as_ref());
        let id = id.ok_or_else(|| Error::internal("a resumed conversation has no session"))?;
        let view = runtime.status(id, StatusQuery::default()).await?;
        if view.session.status == SessionStatus::Closed {
            let message =
                format!("session {id} is closed and takes no prompts; `callboard run --from {id}` goes on from it");
            return Err(Reason::SessionClosed.error(message));
        }
        if !prompt.is_empty() || !io::stdin().is_terminal() {
            return once(conversation, &prompt, timeout, global).await;
        }
        recap(&view);
        let running = match view.turn.filter(|turn| !turn.done) {
            Some(turn) => Some(runtime.turn(id, &turn.request_id).await?),
            None => None,
        };
        chat::converse(conversation, running, global).await
    })
    .await
}

fn recap(SessionView { session, turn, .. }: &SessionView) {
    terminal::note(format!("{} ({})", session.title, wording::ago(session.last_activity_at)));
    let lines: Vec<&str> = turn.iter().filter(|turn| turn.done).flat_map(|turn| turn.text.lines()).collect();
    let skipped = lines.len().saturating_sub(RECAP_LINES);
    for line in (skipped > 0).then_some("…").iter().chain(&lines[skipped..]) {
        terminal::note(format!("│ {}", headline(line, RECAP_LINE_CHARS)));
    }
}

/// Tells a person at a terminal how to come back to this conversation.
pub(super) fn hint(conversation: &Conversation) {
    if let Some(session) = conversation.session.as_ref().filter(|_| conversation.stored && terminal::attended()) {
        terminal::note(format!("go on with: callboard resume {session}"));
    }
}
