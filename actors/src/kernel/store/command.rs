//! What can be asked of a session in the store, and what comes of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Amount, Owed, Session, Tally, TurnRecord};
use crate::{
    Decision, Entry, Error, Event, NodeId, Outcome, PermissionId, SessionId, SessionInfo, Subscription, TurnId,
    TurnInput,
};

/// A change to one session.
#[derive(Clone, Debug)]
pub enum Command {
    /// Creates the session.
    Create(Arc<SessionInfo>),
    /// Accepts a prompt, and claims it at once if nothing is ahead of it.
    Submit(Submission),
    /// Starts the first turn of the inbox, if it is queued and this node holds it.
    Claim,
    /// Takes hold of a queued turn that nobody holds.
    Adopt(TurnId, Taker),
    /// Journals a running turn's events, and ends the turn if there is an outcome.
    Append {
        /// The right to write.
        claim: Claim,
        /// How many events the runner wrote before these.
        written: u64,
        /// What happened.
        events: Vec<Event>,
        /// How it ended.
        outcome: Option<Box<Outcome>>,
    },
    /// Puts a claimed turn back in the queue.
    Suspend(Claim, Pause),
    /// Interrupts or suspends a turn whose runner died, though its node lives.
    Abandon(Claim),
    /// Ends queued turns and asks the running one to stop: the one named, or all.
    Cancel(Option<TurnId>),
    /// Fails a turn if it is still queued.
    Withdraw(TurnId, Error),
    /// Fails the turns whose timeouts have passed, and whose holders have not done so.
    Expire,
    /// Saves an answer that its own process could not, also in the place of the interruption that was recorded instead.
    Conclude(Arc<Unsaved>),
    /// Answers the question that the running turn waits on.
    Decide(PermissionId, Decision),
    /// Cancels everything and takes no more prompts.
    Close(Option<String>),
    /// Closes a session that has no unfinished turn, if it is still at this version.
    Retire(u64),
    /// A cancel or a close, with who asked for it.
    Signed(String, Box<Command>),
    /// Interrupts or suspends the turn that a dead node was running, and frees the ones it had queued.
    Release(NodeId),
    /// Puts a label on the session, or takes it off.
    Label(&'static str, bool),
    /// Lets another session start from this one, which must not be busy.
    Bequeath {
        /// The follow-up.
        heir: SessionId,
        /// Whether it gets this session's copy. This one is then closed.
        with_copy: bool,
    },
    /// Records what became of a notice, unless it has changed since it was seen so.
    Post(Box<Owed>, Posting),
}

/// A step in the delivery of a notice.
#[derive(Clone, Copy, Debug)]
pub enum Posting {
    /// This node sends it. Others leave it alone for so many milliseconds, or until the node dies.
    Begun(u64),
    /// It may be tried again after so many milliseconds.
    Failed(u64),
    /// It has arrived, or is given up.
    Over,
}

/// Why a claimed turn goes back in the queue. One that has begun takes its outcome so far with it.
#[derive(Clone, Debug)]
pub enum Pause {
    /// Its node is stopping, and its agent has not seen it. Any turn can start afresh then.
    Unbegun,
    /// Its node is stopping, and it is resumable.
    Leaving(Box<Outcome>),
    /// It has nothing to do until its gate is decided.
    Parked(Box<Outcome>),
}

/// A prompt on its way into the inbox.
#[derive(Clone, Debug)]
pub struct Submission {
    /// The session to create, if it does not exist yet.
    pub create: Option<Arc<SessionInfo>>,
    /// The new turn's id.
    pub id: TurnId,
    /// The prompt.
    pub input: Arc<TurnInput>,
    /// How long the turn may take.
    pub timeout_ms: Option<u64>,
    /// Set when the id comes from an idempotency key.
    pub fingerprint: Option<String>,
    /// Whether a turn with this id may be there already: it has a key, or was sent to an actor that died.
    pub may_repeat: bool,
    /// The profile of the process that accepts it.
    pub profile: Option<Arc<str>>,
    /// How many turns may wait behind the first.
    pub max_queued: usize,
    /// Whether the turn is queued again when its node goes away.
    pub resumable: bool,
    /// `None` if this node lacks the agent, and leaves the turn for another to adopt.
    pub taker: Option<Taker>,
    /// The receivers that hear of the turn.
    pub notify: Option<Arc<[Subscription]>>,
    /// The turn that it steers. It is refused unless that is running.
    pub steers: Option<TurnId>,
    /// Whether it runs in its parent's place, and so takes none of its caller's.
    pub lodges: bool,
}

/// A node that is willing to run a turn.
#[derive(Clone, Debug, Default)]
pub struct Taker {
    /// Its machine, if the agent's sessions stay on the machine that first runs them.
    pub machine: Option<String>,
    /// Its profile, which is the turn's from now on.
    pub profile: Option<Arc<str>>,
    /// The node, if it is not the one that writes but its background runner.
    pub node: Option<NodeId>,
    /// Whether its agent will say when the prompt leaves the process.
    pub says_when_it_begins: bool,
}

/// The end of a turn, which the store did not take. It is kept as JSON, so its form may only grow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unsaved {
    /// Its session.
    pub session: SessionId,
    /// The claim that it ran under.
    pub claim: Claim,
    /// All of its text.
    pub text: String,
    /// How it ended.
    pub outcome: Outcome,
    /// What it spent under that claim, without its children.
    #[serde(default)]
    pub own: Amount,
}

/// The right to write to a running turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// The turn.
    pub turn: TurnId,
    /// The number of the turn's `Started` entry, so no two claims share one. It is checked inside every write.
    pub epoch: u64,
}

/// What a command did, and so what a backend must save.
#[derive(Clone, Debug)]
pub struct Applied {
    /// The session afterwards.
    pub session: Session,
    /// Whether the session is new.
    pub created: bool,
    /// Whether there is anything to save.
    pub changed: bool,
    /// New journal entries.
    pub entries: Vec<Entry>,
    /// Turns that ended, and left the inbox.
    pub finished: Vec<Arc<TurnRecord>>,
    /// What to add to the usage record.
    pub tallies: Vec<Tally>,
    /// Set if it adds a turn for a caller that may have only so many.
    pub most_turns: Option<u32>,
}

impl Applied {
    /// A command that did nothing to `session`.
    pub fn nothing(session: Session) -> Self {
        let (created, changed, entries, finished, tallies, most_turns) = Default::default();
        Self { session, created, changed, entries, finished, tallies, most_turns }
    }
}

impl Command {
    /// The finished turn that [`apply`](super::apply) needs as `earlier`, if the store has it.
    pub fn may_repeat(&self) -> Option<&TurnId> {
        match self {
            Self::Submit(submission) if submission.may_repeat => Some(&submission.id),
            Self::Conclude(unsaved) => Some(&unsaved.claim.turn),
            _ => None,
        }
    }

    /// The session that this command creates when there is none.
    pub fn creates(&self) -> Option<&Arc<SessionInfo>> {
        match self {
            Self::Create(info) | Self::Submit(Submission { create: Some(info), .. }) => Some(info),
            _ => None,
        }
    }
}
