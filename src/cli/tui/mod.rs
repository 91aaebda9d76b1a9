//! `callboard tui`: the full-screen interface.
//!
//! [`App`] is the state, and turns keys into [`Action`]s; `view` draws it. This file is the only one that waits: it
//! carries the actions out, and feeds the open session's journal and the runtime's health back in.

mod app;
mod draft;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod markdown;
mod pages;
#[cfg(test)]
mod tests;
mod tree;
mod view;
mod wrap;

use std::{
    convert::Infallible,
    io::{self, IsTerminal},
    mem::ManuallyDrop,
    pin::pin,
    process::ExitCode,
    time::Duration,
};

use crossterm::{
    event::{DisableBracketedPaste, EnableBracketedPaste, EventStream},
    execute,
};
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream, FuturesUnordered},
};
use ratatui::{DefaultTerminal, style::Color};
use tokio::{
    sync::mpsc,
    time::{MissedTickBehavior, interval},
};

use super::{
    Global,
    conversation::{Conversation, Opening, Settings, with_conversation},
    slash::{self, Line},
};
use crate::{BackendKind, Entry, Error, ListQuery, Reason, Result, Runtime, SessionId};
use app::{Action, App, Control, Say, Update};

/// How often the screen is drawn, while something changes.
const FRAME: Duration = Duration::from_millis(33);
/// How often the sessions and the tree are read again.
const REFRESH: Duration = Duration::from_millis(400);
const LISTED_SESSIONS: usize = 200;
/// Lines entered while an earlier one is still being dealt with, and updates waiting for the screen.
const BACKLOG: usize = 32;

/// Hold conversations full screen, beside the sessions and the supervision tree
#[derive(clap::Args)]
pub(super) struct Args {
    /// A session to open: its id, the end of it, or "last"
    #[arg(conflicts_with_all = ["agent", "cwd", "isolated", "from"])]
    session: Option<String>,
    #[command(flatten)]
    opening: Opening,
    #[command(flatten)]
    settings: Settings,
}

pub(super) async fn run(Args { session, opening, settings }: Args, global: &Global) -> Result<ExitCode> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Error::invalid("tui needs a terminal; with a pipe, use `callboard chat` or `callboard run`"));
    }
    with_conversation(global, session.as_deref(), opening, settings, async |mut conversation| {
        show(&mut conversation).await?;
        super::resume::hint(&conversation);
        Ok(ExitCode::SUCCESS)
    })
    .await
}

/// Runs until the person leaves.
async fn show(conversation: &mut Conversation) -> Result<()> {
    let mut screen = Screen::enter().map_err(broken)?;
    let (runtime, mut app) = (conversation.runtime.clone(), App::new(conversation.permissions));
    let ((say, said), (tell, mut updates)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
    let mut background = pin!(futures::future::join(converse(conversation, said, &tell), survey(&runtime, &tell)));
    let (mut keys, mut journal) = (EventStream::new(), follow(&runtime, None));
    // These do not wait behind a slow command, such as /tools.
    let mut controls = FuturesUnordered::new();
    let (mut frames, mut changed) = (interval(FRAME), true);
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let action;
        tokio::select! {
            event = keys.next() => match event {
                Some(event) => action = app.input(event.map_err(broken)?),
                None => return Ok(()),
            },
            Some(entry) = journal.next() => {
                action = app.update(entry.map(Box::new).map_or_else(Update::Failed, Update::Entry));
            }
            Some(update) = updates.recv() => {
                let before = app.session.clone();
                action = app.update(update);
                if app.session != before {
                    journal = follow(&runtime, app.session.clone());
                }
            }
            Some(Err(error)) = controls.next(), if !controls.is_empty() => action = app.update(Update::Failed(error)),
            _ = frames.tick() => {
                if std::mem::take(&mut changed) || app.transcript.running().is_some() {
                    screen.draw(&mut app).map_err(broken)?;
                }
                continue;
            }
            (never, _) = &mut background => match never {},
        }
        changed = true;
        match action {
            Some(Action::Quit) => return Ok(()),
            Some(Action::Control(what)) => controls.push(control(&runtime, what).boxed_local()),
            Some(Action::Say(what)) => {
                if let Err(refused) = say.try_send(what) {
                    let error = Error::overloaded("earlier lines are still being dealt with; try again shortly");
                    app.update(Update::Refused(refused.into_inner(), error));
                }
            }
            None => {}
        }
    }
}

/// Deals with what is said, in order, and tells the screen where the conversation stands.
async fn converse(talk: &mut Conversation, mut said: mpsc::Receiver<Say>, tell: &mpsc::Sender<Update>) -> Infallible {
    let standing = |talk: &Conversation| Update::Talking { label: talk.label(), session: talk.session.clone() };
    let _ = tell.send(standing(talk)).await;
    while let Some(what) = said.recv().await {
        let told = match &what {
            Say::Open(session) => talk.resume(session.clone()).await.map(|()| None),
            Say::Line(line) => match Line::parse(line) {
                Line::Prompt(prompt) => talk.send(prompt).await.map(|_| None),
                Line::Hosted(typed) => talk.send_hosted(typed).await.map(|_| None),
                Line::Command(name, argument) => slash::run(talk, name, argument, app::KEYS).await.map(Some),
                Line::Quit => Ok(None),
            },
        };
        let _ = tell.send(standing(talk)).await;
        let _ = tell.send(told.map_or_else(|error| Update::Refused(what, error), Update::Told)).await;
    }
    std::future::pending().await
}

/// Keeps reading the sessions and the health. A failed read leaves the last one on the screen.
async fn survey(runtime: &Runtime, tell: &mpsc::Sender<Update>) -> Infallible {
    let mut query = ListQuery::default().with_limit(LISTED_SESSIONS);
    query.children = Some(false);
    loop {
        if let Ok(health) = runtime.health().await {
            let _ = tell.send(Update::Health(Box::new(health))).await;
        }
        if let Ok(page) = super::sessions::overview(runtime, query.clone()).await {
            let _ = tell.send(Update::Sessions(page.sessions)).await;
        }
        tokio::time::sleep(REFRESH).await;
    }
}

fn follow(runtime: &Runtime, session: Option<SessionId>) -> BoxStream<'static, Result<Entry>> {
    let runtime = runtime.clone();
    let opened = stream::iter(session).then(move |session| {
        let runtime = runtime.clone();
        async move { runtime.follow(&session, 0).await }
    });
    futures::TryStreamExt::try_flatten(opened).fuse().boxed()
}

async fn control(runtime: &Runtime, control: Control) -> Result<()> {
    match control {
        Control::Cancel(session) => runtime.cancel(&session, None).await.map(drop),
        Control::Remember(session, permission) => {
            runtime.decide(&session, &permission, crate::Decision::from(true).with_remember(true)).await.map(drop)
        }
        Control::Permit(session, permission, allow) => runtime.permit(&session, &permission, allow).await.map(drop),
        Control::Restart(BackendKind::Worker, id) => runtime.restart_worker(&id).await,
        Control::Restart(BackendKind::McpServer, id) => runtime.restart_mcp_server(&id).await,
        Control::Restart(..) => Err(Error::invalid("only a worker or an MCP server can be restarted")),
    }
}

fn broken(error: io::Error) -> Error {
    Reason::TerminalFailed.error(format!("cannot use the terminal: {error}"))
}

/// The terminal in full-screen mode, for as long as this exists.
///
/// ratatui's own clean-up panics when the window has been closed, which would skip the runtime's shutdown.
struct Screen(ManuallyDrop<DefaultTerminal>);

impl Screen {
    fn enter() -> io::Result<Self> {
        let screen = Self(ManuallyDrop::new(ratatui::try_init()?));
        // A terminal without it sends a paste as keys.
        let _ = execute!(io::stdout(), EnableBracketedPaste);
        Ok(screen)
    }

    fn draw(&mut self, app: &mut App) -> io::Result<()> {
        let drawn = self.0.draw(|frame| {
            view::draw(frame, app);
            // Under NO_COLOR crossterm writes a colour as a reset, which would also undo bold and reverse.
            if !console::colors_enabled() {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        });
        drawn.map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), DisableBracketedPaste, crossterm::cursor::Show);
        let _ = ratatui::try_restore();
    }
}
