//! What the worker agent needs from a protocol.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::{
    PlanStep, Reply, Result, RuntimeParams, SessionInfo, TurnInput, Usage,
    agents::link::{Attempt, Connection, Fault},
};

/// Starts one of a worker's processes. It is a [`Connector`](crate::link::Connector) for any protocol.
#[async_trait]
pub trait Dialer: Send + Sync + 'static {
    /// Starts the process and does the handshake.
    async fn dial(&self, attempt: &Attempt) -> Result<Box<dyn Wire>>;

    /// What the latest session on any of those processes offered.
    fn offers(&self) -> crate::Offers;
}

/// A connection to one worker process. `remote` is always the worker's own id for a session.
#[async_trait]
pub trait Wire: Connection {
    /// Whether a session that is released frees anything, and can be restored afterwards.
    fn can_unload(&self) -> bool;

    /// Opens an empty session, and gives its id.
    async fn open(&self, session: &SessionInfo, params: &RuntimeParams) -> Result<String, Fault>;

    /// Brings back a session from the worker's own records. No replay of it reaches a later prompt.
    async fn restore(&self, remote: &str, session: &SessionInfo, params: &RuntimeParams) -> Result<(), Fault>;

    /// Applies a turn's settings.
    async fn configure(&self, remote: &str, params: &RuntimeParams) -> Result<Applied, Fault>;

    /// Runs one turn. Every update that came before the answer is in `updates` when this returns.
    async fn prompt(&self, remote: &str, input: &TurnInput, updates: mpsc::Sender<Update>) -> Result<Reply, Fault>;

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

/// News from a running turn.
#[derive(Debug)]
pub enum Update {
    /// More of the answer.
    Text(String),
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
    /// What the whole session has cost so far.
    Cost(Cost),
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
    pub input: Option<Value>,
    /// Its result as text.
    pub output: Option<String>,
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
}

/// An amount of money.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// How much.
    pub amount: f64,
    /// Such as `USD`.
    pub currency: String,
}
