//! A session's inbox and journal.
//!
//! Every change is a [`Command`], and what a command does is decided by the pure function [`apply`]. A backend only
//! loads the session, calls it, and saves the result in one transaction, so all backends behave alike.
//!
//! A `Store` value is one *node*: one run of one process. Any node may submit, cancel, decide or read. A turn is
//! held by the node that accepted it, and only the node that claimed it can write to it.

mod command;
mod ledger;
mod listing;
mod memory;
mod records;
mod tally;

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;

pub use command::{Applied, Claim, Command, Pause, Posting, Submission, Taker, Unsaved};
pub use ledger::apply;
pub(crate) use ledger::{BEGUN, NEEDS, PIECE_BYTES, RECEIPT};
pub use listing::{Filter, Listing};
pub use memory::MemoryStore;
pub(crate) use records::unknown_feature;
pub use records::{LastTurn, NodeAgent, NodeInfo, Owed, Session, SessionState, TurnRecord};
pub(crate) use tally::second_of;
pub use tally::{Account, Amount, DAY_MS, HOUR_MS, Tally};

pub use crate::SessionStatus;

use crate::{Entry, Error, NodeId, Reason, Result, SessionId, TurnId};

/// Where sessions are kept.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// This node's id.
    fn node(&self) -> &NodeId;

    /// Runs `command` atomically. When this returns `Ok`, the change is committed.
    ///
    /// If [`Applied::most_turns`] is set, it is refused unless [`Store::load`] is below that, as one step with the write.
    async fn write(&self, session: &SessionId, command: Command) -> Result<Applied>;

    /// Runs as many of the commands as it can in one transaction, and gives their results in order. Any for which it
    /// gives none, which may have been written all the same, is then run alone.
    async fn write_together(&self, _writes: Vec<(SessionId, Command)>) -> Vec<Option<Applied>> {
        Vec::new()
    }

    /// A session with its unfinished turns.
    async fn session(&self, id: &SessionId) -> Result<Option<Session>>;

    /// A finished turn.
    async fn finished_turn(&self, session: &SessionId, turn: &TurnId) -> Result<Option<TurnRecord>>;

    /// Up to `limit` journal entries after `seq`, in order.
    async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>>;

    /// The pieces of a turn's text that overlap `bytes`, joined, with the offset of the first.
    async fn text(&self, session: &SessionId, turn: &TurnId, bytes: Range<u64>) -> Result<(u64, String)>;

    /// Sessions, by latest activity and then by id, both descending. Among them may be some that only
    /// [`Filter::admits`] can rule out.
    async fn list(&self, filter: &Filter) -> Result<Vec<Session>>;

    /// Up to `limit` sessions by activity and then by id, both ascending, that sort `after` these and were last active
    /// `before` that time.
    async fn oldest(&self, after: &(u64, SessionId), before: u64, limit: usize) -> Result<Vec<Session>>;

    /// The sessions that name `parent` as theirs.
    async fn children(&self, parent: &SessionId) -> Result<Vec<Session>>;

    /// Deletes a session that has no unfinished turn. If it did, it says by how much [`Store::bytes`] has fallen.
    async fn remove(&self, session: &SessionId) -> Result<Option<u64>>;

    /// How much it holds, without the space that is free for reuse.
    async fn bytes(&self) -> Result<u64>;

    /// Erases what is left of deleted sessions, and gives their space back, in steps between which turns go on. It
    /// says why if it has to keep some of that space.
    async fn reclaim(&self, _how: Reclaim) -> Result<Option<String>> {
        Ok(None)
    }

    /// The usage record of one caller or of all, from the time `since` on, summed up by the day.
    async fn usage(&self, caller: Option<&str>, since: u64) -> Result<Vec<Tally>>;

    /// The US dollars in one caller's record, from the time `since` on.
    async fn cost(&self, caller: &str, since: u64) -> Result<f64>;

    /// Sums up the usage record by the hour, as far as it is from `before` that time.
    async fn fold_usage(&self, _before: u64) -> Result<()> {
        Ok(())
    }

    /// The sum of [`SessionState::load`] over the sessions of `caller`, which is empty for one without a name.
    async fn load(&self, caller: &str) -> Result<u32>;

    /// The unfinished turns that no other living node looks after, once for each session and holder. Its cost must
    /// not grow with the number of turns that are parked.
    async fn unattended(&self) -> Result<Vec<Unattended>>;

    /// Up to `limit` of the latest sessions that owe a notice. Its cost must not grow with the number of the others.
    async fn owing(&self, limit: usize) -> Result<Vec<Session>>;

    /// Whether `node` is alive.
    async fn lives(&self, node: &NodeId) -> Result<bool>;

    /// Waits until another node has written. It has one caller at a time, and may report more than changed.
    async fn changes(&self) -> Changes;

    /// Somebody here follows a session, so for the next second [`Store::changes`] should report every write promptly,
    /// and not only those that this node must act on.
    fn want_news(&self) {}

    /// The files and folders that it is kept in, which sandboxes hide.
    fn files(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }

    /// The name of this node's machine, in a store that spans machines. Only such a store needs the next two methods.
    fn machine(&self) -> Option<&str> {
        None
    }

    /// Publishes the agents that this node runs. Until the first call it has none.
    async fn advertise(&self, _agents: Vec<NodeAgent>) -> Result<()> {
        Ok(())
    }

    /// The other living nodes, as last seen.
    fn peers(&self) -> Arc<[NodeInfo]> {
        Arc::default()
    }

    /// Why the latest write failed, until one succeeds.
    fn fault(&self) -> Option<Error> {
        None
    }

    /// What is amiss, though it works.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Sets how long another node may be silent before it is taken for dead, unless the store was opened with that.
    fn set_lease(&self, _lease: Duration) {}

    /// Where answers wait that it did not take.
    fn shelf(&self) -> Option<&dyn Shelf> {
        None
    }

    /// Gives up the disk space that it keeps in reserve, so that a removal can be written. Returns whether it had any.
    async fn make_room(&self) -> bool {
        false
    }

    /// How many open sessions it holds in memory, if that is where it keeps them.
    fn resident(&self) -> Option<usize> {
        None
    }

    /// Whether a process that knows only the first format may still use the store. Once false, it stays so.
    fn is_format_1(&self) -> bool {
        false
    }

    /// The names of its threads and tasks, for the runtime to supervise.
    fn parts(&self) -> &'static [&'static str] {
        &[]
    }

    /// Starts `part` again if it has ended, waits until it ends, and says why. Dropping this leaves it running.
    async fn keep(&self, _part: &str) -> Error {
        std::future::pending().await
    }

    /// Ends this node. Other nodes then see its unfinished turns as unattended.
    async fn close(&self);
}

/// Why space is being given back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reclaim {
    /// Somebody waits for it, so a store that nothing else uses may take its time.
    Asked,
    /// It is routine.
    Unasked,
}

/// A place outside the store that outlasts the process.
#[async_trait]
pub trait Shelf: Send + Sync {
    /// Keeps `answer` there.
    async fn put(&self, answer: Arc<Unsaved>) -> Result<()>;

    /// What any process has put there.
    async fn all(&self) -> Vec<Unsaved>;

    /// Forgets the answer of `turn`.
    async fn remove(&self, turn: &TurnId);
}

/// A backend's own failure, such as a full disk. The change may or may not have been made.
pub fn failure(message: impl Into<String>) -> Error {
    Reason::StoreFailed.error(message)
}

/// A session with a turn that may need looking after.
#[derive(Clone, Debug, PartialEq)]
pub struct Unattended {
    /// The session.
    pub session: SessionId,
    /// Its agent.
    pub agent_id: String,
    /// Who has the turn.
    pub holder: Holder,
}

/// Who has an [`Unattended`] turn.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    /// Nobody.
    Nobody,
    /// This node, whose actor may not know of it, or a dead one.
    Node(NodeId),
    /// It is parked, and its timeout has passed.
    Overdue,
}

/// What other nodes wrote.
#[derive(Clone, Debug, PartialEq)]
pub enum Changes {
    /// These sessions.
    Sessions(Vec<SessionId>),
    /// Possibly anything.
    Unknown,
    /// A turn that nobody holds, which this node may want to adopt.
    Offered,
    /// Nothing, but this node's lease has run out, and others may take it for dead.
    LeaseLost,
}
