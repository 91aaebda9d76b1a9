//! What the worker agent needs from a protocol.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Feed;
use crate::{
    PlanStep, Reply, Result, RuntimeParams, SessionInfo, TurnInput, Usage,
    agents::link::{Attempt, Connection, Fault},
    rules::Policy,
};

/// Starts one of a worker's processes. It is a [`Connector`](crate::link::Connector) for any protocol.
#[async_trait]
pub trait Dialer: Send + Sync + 'static {
    /// Starts the process, for sessions under `policy`, and does the handshake.
    async fn dial(&self, attempt: &Attempt, policy: &Arc<Policy>) -> Result<Box<dyn Wire>>;

    /// What the latest session on any of those processes offered.
    fn offers(&self) -> crate::Offers;
}

/// A connection to one worker process. `remote` is always the worker's own id for a session.
#[async_trait]
pub trait Wire: Connection {
    /// Whether a session that is released frees anything, and can be restored afterwards.
    fn can_unload(&self) -> bool;

    /// Whether the worker sends anything but the answers to prompts.
    fn streams(&self) -> bool;

    /// Whether it is known to send the end of its text after its answer to the prompt.
    fn trails(&self) -> bool;

    /// Whether the worker's count of a session's cost outlives a crash.
    fn keeps_cost(&self) -> bool;

    /// Opens an empty session, and gives its id.
    async fn open(&self, session: &SessionInfo, params: &RuntimeParams) -> Result<String, Fault>;

    /// Brings back a session from the worker's own records. No replay of it reaches a later prompt.
    async fn restore(&self, remote: &str, session: &SessionInfo, params: &RuntimeParams) -> Result<(), Fault>;

    /// Applies a turn's settings.
    async fn configure(&self, remote: &str, params: &RuntimeParams) -> Result<Applied, Fault>;

    /// Sends a prompt. Every update that came before the answer is in `feed` when this returns, and later ones follow.
    async fn prompt(&self, remote: &str, input: &TurnInput, feed: &Feed) -> Result<Reply, Fault>;

    /// Adds a message to the running turn, and says whether the worker took it.
    async fn steer(&self, remote: &str, message: &str) -> bool;

    /// Asks the worker to end the running turn, which it does by answering the prompt.
    async fn cancel(&self, remote: &str);

    /// Lets the worker free a session.
    async fn release(&self, remote: &str);

    /// Adds what the process last wrote to stderr to a message about it.
    fn with_stderr(&self, message: &str) -> String;
}

/// What became of a turn's settings.
#[derive(Debug, Default)]
pub struct Applied {
    /// The model in use, if the worker says.
    pub model: Option<String>,
    /// What the worker could not honour.
    pub warnings: Vec<String>,
}

/// News from a session.
#[derive(Debug)]
pub enum Update {
    /// More of the answer.
    Text {
        /// The chunk.
        text: String,
        /// The worker's id for the message that it belongs to.
        message: Option<String>,
    },
    /// More reasoning.
    Thought(String),
    /// The plan, whole.
    Plan(Vec<PlanStep>),
    /// A tool call began or changed.
    Tool(ToolUpdate),
    /// The worker wants to make a tool call.
    Permission(Asking),
    /// Tokens that this turn used.
    Usage(Usage),
    /// What has been spent so far.
    Spent {
        /// The tokens in the model's context.
        context: Option<u64>,
        /// The cost of the whole session.
        cost: Option<Cost>,
    },
    /// Whether the worker's model is at work, with a prompt or without.
    Busy(bool),
    /// All that runs in the background, for people.
    Background(Vec<String>),
    /// Something was left out or lost.
    Warning(String),
    /// Nothing that we use, but a sign of life.
    Alive,
}

/// The fields of a tool call that have changed.
#[derive(Debug, Default)]
pub struct ToolUpdate {
    /// The worker's id for the call.
    pub id: String,
    /// What it does, for people.
    pub title: Option<String>,
    /// Such as `read` or `execute`.
    pub kind: Option<String>,
    /// `pending`, `in_progress`, `completed` or `failed`.
    pub status: Option<String>,
    /// Its arguments.
    pub input: Option<Arc<Value>>,
    /// Its result as text.
    pub output: Option<String>,
    /// A further piece of that text.
    pub more_output: Option<String>,
    /// The command line that it runs.
    pub command: Option<String>,
    /// Files that it touches.
    pub paths: Vec<String>,
    /// The changes that it makes.
    pub edits: Vec<Edit>,
    /// Whether its command goes on after the call has ended.
    pub detaches: bool,
}

impl ToolUpdate {
    /// Roughly what it takes to keep what it says of the action.
    pub(super) fn bytes(&self) -> usize {
        let edits = self.edits.iter().flat_map(|edit| edit.old.iter().chain([&edit.path, &edit.new]));
        let texts = self.title.iter().chain(&self.command).chain(&self.paths).chain(edits);
        texts.map(String::len).sum::<usize>() + self.input.as_deref().map_or(0, crate::json_bytes)
    }
}

/// A change to one file.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The file.
    pub path: String,
    /// The text before, unless the file is new.
    pub old: Option<String>,
    /// The text after.
    pub new: String,
}

/// A request for permission.
#[derive(Debug)]
pub struct Asking {
    /// The call in question.
    pub call: ToolUpdate,
    /// Whether the worker offers no way to allow it just once.
    pub lasting: bool,
    /// Takes the decision. Dropping it says that the turn was cancelled.
    pub reply: oneshot::Sender<bool>,
    /// Cancelled once the worker has withdrawn the request, or has been sent the decision.
    pub closed: CancellationToken,
}

/// An amount of money.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// How much.
    pub amount: f64,
    /// Such as `USD`.
    pub currency: String,
}
