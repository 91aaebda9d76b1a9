//! The way from a worker to one session's turns. It lasts as long as the session is open in the process.
//!
//! While a turn listens, updates go to it. Between turns they are kept, and the first that shows new work calls for
//! a sequel: a turn that nobody asked for, which journals them under the session's policy.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{sync::mpsc, time::Instant};

use super::{ToolUpdate, Update};
use crate::{Sequel, headline, lock};

/// Updates on their way to a turn. Past it, reading from the worker pauses.
const BACKLOG: usize = 64;
/// What is kept while a sequel starts. Reading cannot pause for that, since the sequel may wait for another session.
const KEPT_UPDATES: usize = 10_000;
const KEPT_BYTES: usize = 16 << 20;
/// Commands that outlived their turns and whose ends are waited for, and how much of each one's title is kept.
const RUNNING_COMMANDS: usize = 256;
const TITLE_CHARS: usize = 500;
/// Text that comes this soon after a turn was the end of its answer, and not new work.
pub(super) const TRAILING: Duration = Duration::from_secs(1);

/// Takes what a worker sends about one session.
#[derive(Clone, Default)]
pub struct Feed(Arc<Mutex<State>>);

/// What a worker says that it is doing.
#[derive(Clone, Debug, Default)]
pub(super) struct Work {
    /// Whether its model is at work. Most workers never say.
    pub busy: Option<bool>,
    /// What runs in the background, for people.
    pub background: Vec<String>,
}

#[derive(Default)]
struct State {
    turn: Option<mpsc::Sender<Update>>,
    work: Work,
    /// The way to a sequel, and when the last turn let go. There is none after a cancel.
    sequel: Option<(Sequel, Instant)>,
    called: bool,
    /// The titles of the commands that outlived their turns, by the ids of their calls.
    running: HashMap<String, String>,
    kept: Vec<Update>,
    kept_bytes: usize,
    overflowed: bool,
    trailed: bool,
}

impl Feed {
    /// Passes an update on. It waits while the turn is behind.
    pub async fn send(&self, mut update: Update) {
        match &mut update {
            Update::Busy(busy) => lock(&self.0).work.busy = Some(*busy),
            Update::Background(tasks) => lock(&self.0).work.background.clone_from(tasks),
            Update::Tool(call) => lock(&self.0).introduce(call),
            _ => {}
        }
        loop {
            let turn = {
                let mut state = lock(&self.0);
                match state.turn.clone().filter(|turn| !turn.is_closed()) {
                    Some(turn) => turn,
                    None => return self.keep(&mut state, update),
                }
            };
            // The turn can let go during the wait, and the update then belongs to what comes next.
            let Err(refused) = turn.send(update).await else { return };
            update = refused.0;
        }
    }

    /// Whether a turn is listening.
    pub fn is_heard(&self) -> bool {
        lock(&self.0).turn.as_ref().is_some_and(|turn| !turn.is_closed())
    }

    pub(super) fn work(&self) -> Work {
        lock(&self.0).work.clone()
    }

    pub(super) fn has_background(&self) -> bool {
        !lock(&self.0).work.background.is_empty()
    }

    /// Whether the end of an answer has ever come after its turn.
    pub(super) fn has_trailed(&self) -> bool {
        lock(&self.0).trailed
    }

    /// Gives a turn what was kept, and all that follows until it closes the receiver.
    ///
    /// A prompt can get ahead of the sequel. It takes the requests, which would block the worker, and leaves the
    /// words, which are no part of its answer.
    pub(super) fn listen(&self, is_sequel: bool) -> (Vec<Update>, mpsc::Receiver<Update>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let mut state = lock(&self.0);
        let is_taken = |update: &Update| is_sequel || !matches!(update, Update::Text { .. } | Update::Thought(_));
        let (mut taken, left): (Vec<_>, Vec<_>) = std::mem::take(&mut state.kept).into_iter().partition(is_taken);
        if std::mem::take(&mut state.overflowed) {
            taken.push(Update::Warning("the worker sent more between turns than can be kept, and some is lost".into()));
        }
        (state.kept_bytes, state.kept) = (left.iter().map(weight).sum(), left);
        (state.turn, state.sequel, state.called) = (Some(sender), None, false);
        (taken, receiver)
    }

    /// From now on, work that finds no turn calls for one.
    pub(super) fn expect_more(&self, sequel: Sequel) {
        lock(&self.0).sequel = Some((sequel, Instant::now()));
    }

    /// Makes the ends of these calls, given by id and title, count as work.
    pub(super) fn expect_ends<'a>(&self, calls: impl Iterator<Item = (&'a str, &'a str)>) {
        let running = &mut lock(&self.0).running;
        let calls = calls.take(RUNNING_COMMANDS.saturating_sub(running.len()));
        running.extend(calls.map(|(id, title)| (id.to_owned(), headline(title, TITLE_CHARS))));
    }

    fn keep(&self, state: &mut State, update: Update) {
        let is_work = is_new_work(&update);
        let is_wanted = match update {
            Update::Alive => false,
            Update::Warning(_) => true,
            _ => is_work || state.called,
        };
        let Some((sequel, since)) = state.sequel.clone().filter(|_| is_wanted) else { return refuse(update) };
        if state.kept.len() >= KEPT_UPDATES || state.kept_bytes >= KEPT_BYTES {
            state.overflowed = true;
            return refuse(update);
        }
        let is_text = matches!(update, Update::Text { .. });
        state.trailed |= is_text && state.work.busy.is_none() && since.elapsed() < TRAILING;
        state.kept_bytes += weight(&update);
        state.kept.push(update);
        if is_work && !std::mem::replace(&mut state.called, true) {
            let feed = self.clone();
            tokio::spawn(async move {
                if let Err(error) = sequel.start().await {
                    tracing::info!(%error, "a worker went on in a session that takes no more turns");
                    feed.give_up();
                }
            });
        }
    }

    fn give_up(&self) {
        let mut state = lock(&self.0);
        (state.called, state.kept_bytes) = (false, 0);
        state.kept.drain(..).for_each(refuse);
    }
}

impl State {
    /// Names the end of a command that outlived its turn, since the turn that gets it has not seen it begin.
    fn introduce(&mut self, call: &mut ToolUpdate) {
        if matches!(call.status.as_deref(), Some("completed" | "failed"))
            && let Some(title) = self.running.remove(&call.id)
        {
            call.title.get_or_insert(title);
            call.kind.get_or_insert_with(|| "execute".into());
        }
    }
}

/// Costs, states and stray news of old calls also come between turns, and are worth no turn of their own.
fn is_new_work(update: &Update) -> bool {
    match update {
        Update::Text { text, .. } | Update::Thought(text) => !text.trim().is_empty(),
        Update::Tool(call) => call.title.is_some(),
        Update::Permission(_) => true,
        _ => false,
    }
}

fn weight(update: &Update) -> usize {
    match update {
        Update::Text { text, .. } | Update::Thought(text) | Update::Warning(text) => text.len(),
        Update::Tool(call) => call.bytes(),
        Update::Permission(asking) => asking.call.bytes(),
        _ => 0,
    }
}

/// Drops an update. What nobody can decide is denied.
fn refuse(update: Update) {
    if let Update::Permission(asking) = update {
        let _ = asking.reply.send(false);
    }
}
