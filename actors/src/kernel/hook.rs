//! The host's say before a turn is stored and before a tool is called.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;

use super::Turn;
use crate::{
    Attachment, Budget, Caller, Error, Limits, Prompt, Reason, Result, RuntimeParams, SessionInfo, TurnId, TurnInput,
    supervision::catch_panic,
};

/// How long the hooks have for one turn or call.
const DEADLINE: Duration = Duration::from_secs(30);

/// Sees each prompt and each tool call first, and can refuse or change it.
///
/// An error refuses, and [`Error::not_allowed`] is the usual one. So does a panic, and so does taking over 30 seconds.
///
/// ```
/// # use callboard_actors::{Error, Hook, PendingCall, PendingTurn, Result};
/// # use async_trait::async_trait;
/// struct House;
///
/// #[async_trait]
/// impl Hook for House {
///     async fn before_turn(&self, turn: &mut PendingTurn) -> Result<()> {
///         turn.prompt = turn.prompt.replace("Macbeth", "the Scottish play");
///         Ok(())
///     }
///
///     async fn before_tool_call(&self, call: &mut PendingCall) -> Result<()> {
///         match (call.server(), call.name()) {
///             (Some("files"), "delete") => Err(Error::not_allowed("nothing is deleted here")),
///             _ => Ok(()),
///         }
///     }
/// }
/// ```
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// Comes before a prompt is stored, a child's and one that steers too. A refusal is the error of the call that
    /// sent it, and leaves nothing behind. After a change, only the changed prompt is stored.
    ///
    /// A prompt that is sent again comes here again, with the same [`id`](PendingTurn::id).
    async fn before_turn(&self, _turn: &mut PendingTurn) -> Result<()> {
        Ok(())
    }

    /// Comes before each call that Callboard itself makes to a tool: for a model, for `mcp_call` or for
    /// `Runtime::call_tool`. The tool's schema and the rules then judge the arguments as they were left. A model gets a
    /// refusal as the call's result.
    ///
    /// A worker runs its tools in its own process, so its calls never come here.
    async fn before_tool_call(&self, _call: &mut PendingCall) -> Result<()> {
        Ok(())
    }
}

/// A prompt that is not stored yet.
pub struct PendingTurn {
    /// What is asked.
    pub prompt: String,
    /// What came with it, with its files already read.
    pub attachments: Vec<Attachment>,
    /// The model settings of this prompt, which are laid over the session's.
    pub runtime_params: RuntimeParams,
    /// What the turn and all that it starts may spend.
    pub budget: Budget,
    id: TurnId,
    session: Arc<SessionInfo>,
    caller: Arc<Caller>,
    depth: u32,
}

impl PendingTurn {
    /// The id that the turn will have.
    pub fn id(&self) -> &TurnId {
        &self.id
    }

    /// Its session, which names the agent. A task's is not stored yet either.
    pub fn session(&self) -> &SessionInfo {
        &self.session
    }

    /// Who sent it. For a child, that is the owner of the session above.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// How many turns are above it.
    pub fn depth(&self) -> u32 {
        self.depth
    }
}

/// A tool call that is not made yet.
pub struct PendingCall {
    /// The arguments, which have not been checked against the tool's schema.
    pub arguments: Value,
    server: Option<String>,
    name: String,
    origin: Hooks,
}

impl PendingCall {
    /// The id of the tool's server or source, which is `native` for one that was added alone. A built-in tool has none.
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    /// The tool's name, always without the prefix `server__`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whom it is made for. In a turn, that is the session's owner.
    pub fn caller(&self) -> &Caller {
        &self.origin.caller
    }

    /// The turn that makes it, if one does.
    pub fn turn(&self) -> Option<&Turn> {
        self.origin.turn.as_ref()
    }
}

/// A runtime's hooks, and whose work is put to them.
#[derive(Clone)]
pub(crate) struct Hooks {
    pub(super) all: Arc<[Arc<dyn Hook>]>,
    pub caller: Arc<Caller>,
    pub turn: Option<Turn>,
}

impl Hooks {
    /// `input` as the hooks leave it.
    pub(super) async fn before_turn(
        &self,
        id: &TurnId,
        session: &Arc<SessionInfo>,
        input: Arc<TurnInput>,
        limits: &Limits,
    ) -> Result<Arc<TurnInput>> {
        let mut turn = PendingTurn {
            prompt: input.prompt.clone(),
            attachments: input.attachments.clone(),
            runtime_params: input.runtime_params.clone(),
            budget: input.budget,
            id: id.clone(),
            session: session.clone(),
            caller: self.caller.clone(),
            depth: input.depth,
        };
        let asking = async {
            for hook in &*self.all {
                hook.before_turn(&mut turn).await?;
            }
            Ok(())
        };
        self.verdict("a prompt", asking).await?;

        let PendingTurn { prompt, attachments, runtime_params, budget, .. } = turn;
        let given = (&input.prompt, &input.attachments, &input.runtime_params, input.budget);
        if (&prompt, &attachments, &runtime_params, budget) == given {
            return Ok(input);
        }
        // What is stored must be within the limits, whoever wrote it.
        let changed = Prompt { prompt, attachments, runtime_params, budget, ..Prompt::default() };
        let blame = |error: Error| error.map_message(|fault| format!("after the hook's change, {fault}"));
        changed.check(limits, &input.attachments).map_err(blame)?;
        let Prompt { prompt, attachments, runtime_params, budget, .. } = changed;
        Ok(Arc::new(TurnInput { prompt, attachments, runtime_params, budget, ..Arc::unwrap_or_clone(input) }))
    }

    /// `arguments` as the hooks leave them.
    pub async fn before_tool_call(&self, server: Option<&str>, name: &str, arguments: Value) -> Result<Value> {
        if self.all.is_empty() {
            return Ok(arguments);
        }
        // A tool answers to its name with and without the prefix, and a hook must not be passed by the other.
        let name = server.map_or(name, |server| name.trim_start_matches(format!("{server}__").as_str())).to_owned();
        let mut call = PendingCall { arguments, server: server.map(str::to_owned), name, origin: self.clone() };
        let asking = async {
            for hook in &*self.all {
                hook.before_tool_call(&mut call).await?;
            }
            Ok(())
        };
        self.verdict("a tool call", asking).await?;
        Ok(call.arguments)
    }

    async fn verdict(&self, what: &str, asking: impl Future<Output = Result<()>>) -> Result<()> {
        let late = || Reason::Timeout.error(format!("the hook did not judge {what} within {DEADLINE:?}"));
        // The outer error is a fault of the hook's, and the inner one its decision.
        let judged =
            catch_panic("the hook", async { tokio::time::timeout(DEADLINE, asking).await.map_err(|_| late()) });
        let caller = self.caller.label();
        match judged.await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) => {
                tracing::info!(reason = error.reason(), caller, %error, "the hook refused {what}");
                Err(error)
            }
            Err(error) => {
                tracing::error!(reason = error.reason(), caller, %error, "{what} was refused, since the hook failed");
                Err(error)
            }
        }
    }
}
