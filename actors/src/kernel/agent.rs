//! The one trait behind everything that can take a turn.

use std::collections::BTreeMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Footing, Turn};
use crate::{Offers, Result, SessionInfo, StopReason};

/// Something that answers prompts.
///
/// The session actor gives every agent queueing, cancellation, timeouts and storage. Turns of one session run one
/// at a time; turns of different sessions run side by side. A panic in any method fails that call alone.
#[async_trait]
pub trait Agent: Send + Sync + 'static {
    /// The name callers use.
    fn id(&self) -> &str;

    /// Answers one prompt. Stream with [`Turn::write`], return the text, or both.
    ///
    /// On a cancel or a timeout this future is dropped, and then [`Agent::cancel`] is called.
    async fn prompt(&self, turn: Turn) -> Result<Reply>;

    /// Words that callers can filter agents by.
    fn capabilities(&self) -> Vec<String> {
        Vec::new()
    }

    /// A sentence that helps a caller choose this agent.
    fn description(&self) -> Option<String> {
        None
    }

    /// Whether it can take work now. This must not block.
    fn status(&self) -> AgentStatus {
        AgentStatus::Ready
    }

    /// Whether a turn that loses its process is run again, by any process that has this agent, and not reported as
    /// interrupted. [`Turn::recall`] then has what earlier attempts remembered, and it is for the agent to repeat no
    /// side effect. A turn that loses three processes in a row without finishing a tool call is given up.
    fn is_resumable(&self) -> bool {
        false
    }

    /// Whether its sessions keep state on the machine that first ran them, and so must stay there in a cluster.
    fn stays_on_machine(&self) -> bool {
        false
    }

    /// Whether it only serves other tools. It is then not listed, and never the default.
    #[doc(hidden)]
    fn is_internal(&self) -> bool {
        false
    }

    /// Whether it calls `Turn::begin` before a prompt can have any effect. Until then the turn outlives its process.
    #[doc(hidden)]
    fn says_when_it_begins(&self) -> bool {
        false
    }

    /// Whether its turns are background turns unless they say otherwise.
    #[doc(hidden)]
    fn prefers_background(&self) -> bool {
        false
    }

    /// How it stands to this machine's files.
    #[doc(hidden)]
    fn footing(&self) -> Footing {
        Footing::default()
    }

    /// Something among a waiting turn's `needs` that this process does not have, such as `the agent "x"`.
    #[doc(hidden)]
    fn lacks(&self, _needs: &Value) -> Option<String> {
        None
    }

    /// The model providers it can use. With `refresh` it may ask them, for up to 30 seconds.
    async fn providers(&self, _refresh: bool) -> Vec<ProviderInfo> {
        Vec::new()
    }

    /// What a worker has been seen to offer. This must not block.
    #[doc(hidden)]
    fn offers(&self) -> Offers {
        Offers::default()
    }

    /// Called once, before a session is stored. An error refuses the session. It has 30 seconds.
    ///
    /// A stored session can come back in another process, where this was never called.
    async fn create_session(&self, _session: &SessionInfo) -> Result<()> {
        Ok(())
    }

    /// Called when a session has closed and its last turn has ended. It has 30 seconds.
    async fn close_session(&self, _session: &SessionInfo) {}

    /// Called after a running turn's future was dropped. It has one second, and may still add to the turn.
    async fn cancel(&self, _turn: &Turn) {}
}

/// How an agent ends a turn.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// Added to whatever was streamed.
    pub text: String,
    /// Why the turn ended.
    pub stop_reason: StopReason,
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<StopReason> for Reply {
    fn from(stop_reason: StopReason) -> Self {
        Self { stop_reason, ..Self::default() }
    }
}

impl From<()> for Reply {
    fn from((): ()) -> Self {
        Self::default()
    }
}

/// Whether an agent can take work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AgentStatus {
    /// It can.
    Ready,
    /// It can, and is working on something.
    Busy,
    /// Calls to it fail for now.
    Unavailable,
}

/// An agent as `agents_discover` shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentInfo {
    /// The name callers use.
    pub id: String,
    /// Words to filter by.
    pub capabilities: Vec<String>,
    /// Whether it can take work.
    pub status: AgentStatus,
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether it gets the work that names no agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub default: bool,
    /// The model providers it can use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub providers: Vec<ProviderInfo>,
    /// A worker's models, once it has opened a session.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<String>,
    /// Its modes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modes: Vec<String>,
    /// The values of each of its other options, by id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, Vec<String>>,
}

/// A model provider as `agents_discover` shows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProviderInfo {
    /// The name callers use.
    pub id: String,
    /// The models it is known to have.
    pub models: Vec<String>,
    /// What sort of provider it is.
    pub kind: String,
    /// `streaming`, `tools`, `vision` and `jsonMode`, each true or false.
    pub capabilities: crate::JsonObject,
    /// A name for people.
    pub display_name: String,
    /// What it is.
    pub description: String,
    /// The JSON Schema of its own options.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options_schema: Option<Value>,
    /// Why a refresh could not list its models.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// An agent made from a closure by [`agent_fn`].
pub struct FnAgent<F> {
    id: String,
    capabilities: Vec<String>,
    description: Option<String>,
    answer: F,
}

/// Makes an agent from an async closure.
///
/// ```
/// # use callboard_actors::agent_fn;
/// let shout = agent_fn("shout", |turn| async move { Ok(turn.prompt().to_uppercase()) });
/// ```
pub fn agent_fn<F, Fut, R>(id: impl Into<String>, answer: F) -> FnAgent<F>
where
    F: Fn(Turn) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R>> + Send,
    R: Into<Reply>,
{
    FnAgent { id: id.into(), capabilities: Vec::new(), description: None, answer }
}

impl<F> FnAgent<F> {
    /// Adds a word that callers can filter by.
    #[must_use]
    pub fn with_capability(mut self, capability: impl Into<String>) -> Self {
        self.capabilities.push(capability.into());
        self
    }

    /// Says what the agent is for.
    #[must_use]
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }
}

#[async_trait]
impl<F, Fut, R> Agent for FnAgent<F>
where
    F: Fn(Turn) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R>> + Send,
    R: Into<Reply>,
{
    fn id(&self) -> &str {
        &self.id
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        (self.answer)(turn).await.map(Into::into)
    }

    fn capabilities(&self) -> Vec<String> {
        self.capabilities.clone()
    }

    fn description(&self) -> Option<String> {
        self.description.clone()
    }
}

pub(crate) const ECHO: &str = "echo";

pub(crate) fn echo() -> impl Agent {
    agent_fn(ECHO, |turn| async move {
        turn.write(turn.prompt());
        Ok(())
    })
    .with_capability(ECHO)
    .with_description("Answers with the prompt. For checks only.")
}
