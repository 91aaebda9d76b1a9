//! What a session actor is asked, and what it answers. A call may come twice, if an actor died with it.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
};

use tokio::sync::oneshot;

use crate::{
    Caller, SessionInfo, TurnId, TurnInput,
    kernel::{
        admission::Permit,
        files::Access,
        placement::Place,
        router::Reply,
        store::{Applied, Command, Session},
        turn::Live,
    },
};

pub(crate) enum Call {
    Create {
        opening: Arc<Opening>,
        reply: Reply<Session>,
        permit: Permit,
    },
    Submit {
        request: Arc<Request>,
        reply: Reply<Submitted>,
        /// A child turn has none: it runs on its parent's.
        permit: Option<Permit>,
    },
    Control(Arc<Control>, Reply<Controlled>),
    Nudge(Nudge, Option<Reply<()>>),
}

#[derive(Clone, Copy)]
pub(crate) enum Nudge {
    /// The parent of this session's turn no longer waits for it.
    Abort,
    /// The stored session may have changed.
    Sync,
}

/// A cancel, a close or a decision.
pub(crate) struct Control {
    pub command: Command,
    pub caller: Arc<Caller>,
    pub _permit: Permit,
}

/// A session about to be created.
pub(crate) struct Opening {
    pub info: Arc<SessionInfo>,
    pub place: Place,
    pub access: Access,
}

/// A prompt about to be accepted.
pub(crate) struct Request {
    pub opening: Option<Opening>,
    pub turn: TurnId,
    pub input: Arc<TurnInput>,
    pub files: Vec<PathBuf>,
    pub access: Access,
    pub timeout_ms: Option<u64>,
    pub fingerprint: Option<String>,
    /// With none, as the agent prefers.
    pub background: Option<bool>,
    pub steer: bool,
    /// None if there is nobody to ask.
    pub hooks: Option<Box<crate::kernel::Hooks>>,
    pub lodges: bool,
    pub parent: Option<Arc<Live>>,
    /// Whether an actor has begun to store it.
    pub tried: AtomicBool,
}

pub(crate) struct Submitted {
    pub session: Arc<SessionInfo>,
    /// The turn that the call follows: its own, or the one that it steers.
    pub turn: TurnId,
    /// Whether that turn must go on if the call is given up.
    pub outlives_call: bool,
    /// False when the call joined an earlier turn.
    pub fresh: bool,
    /// Set when this call's turn is held by this process.
    pub live: Option<Arc<Live>>,
}

pub(crate) struct Controlled {
    pub applied: Applied,
    /// The actor stopped its running turn, which may have ended before the command was written.
    pub stopped: bool,
    /// It closes when the session has nothing left to do.
    pub idle: oneshot::Receiver<()>,
}
