//! Who does the work and within which bounds: the part of a `config` that is not input.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Budget, Job, JsonObject, NewSession, Prompt, Reason, Result, RuntimeParams, Turn, Workspace, millis, parse_at,
};

/// The keys of a `config` that are options. Any other is an input.
pub(super) const KEYS: [&str; 7] =
    ["agentId", "runtimeParams", "metadata", "cwd", "timeout", "budget", "idempotencyKey"];

/// Options for a call of a specialist, or for a run.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Options {
    /// The agent that reasons. With none, the specialist's own or else the default one.
    pub agent_id: Option<String>,
    /// Model settings.
    pub runtime_params: RuntimeParams,
    /// Handed to the agents.
    pub metadata: JsonObject,
    /// The folder to work in.
    pub cwd: Option<PathBuf>,
    /// Milliseconds after which the work is stopped, with a `TIMEOUT` error.
    #[serde(rename = "timeout")]
    pub timeout_ms: Option<u64>,
    /// What the work may spend.
    pub budget: Budget,
    /// A repeat with the same key joins the first.
    pub idempotency_key: Option<String>,
    /// Whether a run goes on when the stdio server or command that took it ends. In a `config` the name is an input's.
    #[serde(skip)]
    pub background: Option<bool>,
    /// For a run that is continued: an element of a `for_each` that fails is passed over, as with `on_error`.
    #[serde(skip)]
    pub skip_failed: bool,
    /// A step's own key, since in a `config` the name is an input's.
    #[serde(skip)]
    pub(super) workspace: Option<Workspace>,
}

impl Options {
    /// Names the agent that reasons.
    #[must_use]
    pub fn with_agent(self, agent_id: impl Into<String>) -> Self {
        Self { agent_id: Some(agent_id.into()), ..self }
    }

    /// Changes the model settings.
    #[must_use]
    pub fn with_params(mut self, change: impl FnOnce(&mut RuntimeParams)) -> Self {
        change(&mut self.runtime_params);
        self
    }

    /// Stops the work after this long.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: Some(millis(timeout)), ..self }
    }

    /// Changes what the work may spend.
    #[must_use]
    pub fn with_budget(mut self, change: impl FnOnce(&mut Budget)) -> Self {
        change(&mut self.budget);
        self
    }

    /// Takes the options out of `config`, which is at `place`, and leaves the inputs.
    #[doc(hidden)]
    pub fn take(place: &str, config: &mut JsonObject) -> Result<Self> {
        let taken = KEYS.iter().filter_map(|key| config.shift_remove_entry(*key)).filter(|(_, value)| !value.is_null());
        let options: Self = parse_at(place, &Value::Object(taken.collect()))?;
        options.runtime_params.check(format!("{place}.runtimeParams").trim_start_matches('.'))?;
        options.budget.check()?;
        Ok(options)
    }

    /// The first turn of an internal agent. Model settings go with the session, so that a later turn has them too.
    pub(super) fn opening(self, agent: &str, title: String, job: &impl Serialize) -> Result<(NewSession, Prompt)> {
        let Self { runtime_params, mut metadata, cwd, timeout_ms, budget, idempotency_key, background, .. } = self;
        if !runtime_params.is_empty() {
            runtime_params.check("runtimeParams")?;
            metadata.insert("runtimeParams".into(), super::to_json(&runtime_params));
        }
        let session = NewSession { agent_id: Some(agent.to_owned()), metadata, cwd, ..NewSession::default() };
        Ok((
            session,
            Prompt { timeout_ms, budget, idempotency_key, background, job: Some(Job::new(job)), ..Prompt::new(title) },
        ))
    }

    /// Holds `work` to the timeout, for work that is no turn and so has no kernel to stop it.
    pub(super) async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let limit = self.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        let late = |_| Reason::Timeout.error(format!("it was stopped after {limit:?}"));
        tokio::time::timeout(limit, work).await.map_err(late)
    }

    /// A further turn of a run.
    pub(crate) fn continuing(self) -> Prompt {
        let Self { runtime_params, timeout_ms, budget, background, skip_failed, .. } = self;
        let prompt = if skip_failed { super::workflow::SKIP_FAILED } else { super::workflow::CONTINUE };
        Prompt { runtime_params, timeout_ms, budget, background, ..Prompt::new(prompt) }
    }

    /// A child of `turn` with these options laid over the turn's own.
    pub(super) fn child(&self, turn: &Turn, text: String) -> (NewSession, Prompt) {
        let mut metadata = turn.session().metadata.clone();
        metadata.extend(self.metadata.clone());
        let session = NewSession {
            agent_id: self.agent_id.clone(),
            metadata,
            cwd: self.cwd.clone(),
            workspace: self.workspace,
            ..NewSession::default()
        };
        let runtime_params = turn.input().runtime_params.clone().merge(&self.runtime_params);
        (session, Prompt { runtime_params, timeout_ms: self.timeout_ms, budget: self.budget, ..Prompt::new(text) })
    }
}
