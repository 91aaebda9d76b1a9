//! What callers pass in. The serialized forms are the arguments of the MCP tools.

use std::{path::PathBuf, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Attachment, Bounds, Budget, Caller, Check, Checking, Error, Job, JsonObject, Limits, Narrowing, Result, Rules,
    RuntimeParams, Sandbox, SessionId, Source, TurnInput, Workspace, compile_schema, millis, nests_deeper,
};

const MAX_KEY_BYTES: usize = 1024;
/// Files and attachments in one prompt.
const MAX_PARTS: usize = 1000;
/// How deeply a caller's JSON may nest. The store wraps it in a few levels more, and reads back at most 128.
const MAX_DEPTH: usize = 100;

/// A session to create. A string converts to one for the agent of that name.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct NewSession {
    /// The agent. With none, the default one.
    #[serde(alias = "workerId")]
    pub agent_id: Option<String>,
    /// Kept, and handed to the agent. `provider` and `runtimeParams` in it are the session's defaults.
    pub metadata: JsonObject,
    /// The folder to work in.
    pub cwd: Option<PathBuf>,
    /// Whether to work on a private copy. With none, as the agent is configured.
    pub workspace: Option<Workspace>,
    /// Rules that bind it besides its agent's. They can only take away.
    pub permissions: Option<Rules>,
    /// A sandbox that holds it besides its agent's. It can only take away.
    pub sandbox: Option<Sandbox>,
    /// The session whose conversation, folder and workspace it starts from. Its agent is then the default one.
    pub from_session_id: Option<SessionId>,
    #[serde(skip)]
    pub(crate) source: Option<Arc<Source>>,
    /// The bounds of its source.
    #[serde(skip)]
    pub(crate) inherited: Bounds,
}

impl From<&str> for NewSession {
    fn from(agent_id: &str) -> Self {
        Self { agent_id: Some(agent_id.to_owned()), ..Self::default() }
    }
}

impl NewSession {
    /// Adds an entry to the metadata.
    #[must_use]
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Sets the folder to work in.
    #[must_use]
    pub fn with_cwd(mut self, cwd: impl Into<PathBuf>) -> Self {
        self.cwd = Some(cwd.into());
        self
    }

    /// Chooses whose files it works on.
    #[must_use]
    pub fn with_workspace(self, workspace: Workspace) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// Starts from the conversation, the folder and the workspace of `session`, which may be closed but not busy.
    #[must_use]
    pub fn following(self, session: SessionId) -> Self {
        Self { from_session_id: Some(session), ..self }
    }

    /// Narrows its agent's rules.
    #[must_use]
    pub fn with_permissions(self, rules: impl Into<Rules>) -> Self {
        Self { permissions: Some(rules.into()), ..self }
    }

    /// Narrows its agent's sandbox.
    #[must_use]
    pub fn with_sandbox(self, sandbox: impl Into<Sandbox>) -> Self {
        Self { sandbox: Some(sandbox.into()), ..self }
    }

    pub(crate) fn narrowing(&self) -> Narrowing {
        Narrowing { permissions: self.permissions.clone(), sandbox: self.sandbox.clone() }
    }

    pub(crate) fn check(&self, limits: &Limits) -> Result<()> {
        self.permissions.iter().try_for_each(|rules| check_json("permissions", rules, [], limits))?;
        self.sandbox.iter().try_for_each(|sandbox| check_json("sandbox", sandbox, [], limits))?;
        check_json("metadata", &self.metadata, self.metadata.values(), limits)
    }
}

/// A prompt with its options. A string converts to one.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Prompt {
    /// What to ask.
    pub prompt: String,
    /// Model settings for this prompt.
    #[serde(default)]
    pub runtime_params: RuntimeParams,
    /// Milliseconds from acceptance after which the turn is stopped, with a `TIMEOUT` error.
    #[serde(rename = "timeout")]
    pub timeout_ms: Option<u64>,
    /// Milliseconds that the call waits for the turn, which goes on afterwards. In the library the default is to
    /// wait for the end.
    pub wait_ms: Option<u64>,
    /// A repeat with the same key joins the first turn.
    pub idempotency_key: Option<String>,
    /// Local files to attach. Relative paths start at the session's `cwd`.
    #[serde(default)]
    pub files: Vec<PathBuf>,
    /// Content to attach.
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// A JSON Schema that the answer must match.
    pub output_schema: Option<Value>,
    /// What the turn and all that it starts may spend.
    #[serde(default)]
    pub budget: Budget,
    /// What to run in the session's folder after the answer. A command is first judged as the agent's own would be.
    pub check: Option<Check>,
    /// How often the agent may answer while the check fails. The default is once.
    pub attempts: Option<u32>,
    /// Whether the turn goes on when the stdio server or command that took it ends. With none, as its agent is
    /// configured. A runtime that you start runs it itself.
    pub background: Option<bool>,
    /// Gives the prompt to the running turn, if there is one, which is then the turn that the call follows.
    #[serde(default)]
    pub steer: bool,
    /// The check that was given in Rust. It is kept whole, so that the trust cannot pass to another put in its place.
    #[serde(skip)]
    pub(crate) vouched: Option<Check>,
    #[serde(skip)]
    pub(crate) job: Option<Job>,
    #[serde(skip)]
    pub(crate) sequel: bool,
    /// Whether it is a child that runs in its parent's place, as far as its caller's quota goes.
    #[serde(skip)]
    pub(crate) lodges: bool,
}

impl From<String> for Prompt {
    fn from(prompt: String) -> Self {
        Self { prompt, ..Self::default() }
    }
}

impl From<&str> for Prompt {
    fn from(prompt: &str) -> Self {
        prompt.to_owned().into()
    }
}

impl Prompt {
    /// A prompt with no options.
    pub fn new(prompt: impl Into<String>) -> Self {
        prompt.into().into()
    }

    /// Changes the model settings.
    #[must_use]
    pub fn with_params(mut self, change: impl FnOnce(&mut RuntimeParams)) -> Self {
        change(&mut self.runtime_params);
        self
    }

    /// Stops the turn this long after it is accepted.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: Some(millis(timeout)), ..self }
    }

    /// Returns after this long even if the turn is still going.
    #[must_use]
    pub fn with_wait(self, wait: Duration) -> Self {
        Self { wait_ms: Some(millis(wait)), ..self }
    }

    /// Makes a repeat with the same key join this turn.
    #[must_use]
    pub fn with_idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    /// Attaches a local file.
    #[must_use]
    pub fn with_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// Attaches content.
    #[must_use]
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Asks for JSON that matches `schema`.
    #[must_use]
    pub fn with_output_schema(self, schema: Value) -> Self {
        Self { output_schema: Some(schema), ..self }
    }

    /// Changes what the turn may spend.
    #[must_use]
    pub fn with_budget(mut self, change: impl FnOnce(&mut Budget)) -> Self {
        change(&mut self.budget);
        self
    }

    /// Runs `check` after the answer. Nobody is asked about it, so a command must come from you and not from a model.
    #[must_use]
    pub fn with_check(self, check: impl Into<Check>) -> Self {
        let check = Some(check.into());
        Self { vouched: check.clone(), check, ..self }
    }

    /// Sends a failed check back to the agent, until it has answered this often.
    #[must_use]
    pub fn with_attempts(self, attempts: u32) -> Self {
        Self { attempts: Some(attempts), ..self }
    }

    /// Makes it a background turn, whose requests for permission wait for `limits.backgroundPermissionTimeoutMs`.
    #[must_use]
    pub fn in_background(self) -> Self {
        Self { background: Some(true), ..self }
    }

    /// Gives it to the running turn now, and does not queue it.
    #[must_use]
    pub fn steering(self) -> Self {
        Self { steer: true, ..self }
    }

    /// With the check of another turn.
    pub(crate) fn checked_as(self, other: &TurnInput) -> Self {
        let Some(Checking { check, attempts, vouched }) = other.checking.as_deref() else { return self };
        let check = Some(check.clone());
        Self { vouched: check.clone().filter(|_| *vouched), check, attempts: Some(*attempts), ..self }
    }

    pub(crate) fn into_input(self, caller: &Caller, depth: u32) -> TurnInput {
        let (attempts, vouched) = (self.attempts.unwrap_or(1), self.vouched == self.check);
        let checking = self.check.map(|check| Box::new(Checking { check, attempts, vouched }));
        let Self { prompt, attachments, runtime_params, output_schema, budget, job, sequel, .. } = self;
        let (remote, traceparent, newer) = (caller.remote, caller.traceparent.clone(), JsonObject::new());
        TurnInput {
            prompt,
            attachments,
            runtime_params,
            output_schema,
            budget,
            by: (!sequel).then(|| caller.label().to_owned()),
            quota: caller.quota,
            remote,
            depth,
            traceparent,
            reach: caller.reach.clone(),
            job,
            checking,
            sequel,
            background: false,
            newer,
        }
    }

    /// A turn may pass on the attachments that it was `given`. Files among them grew when they were encoded.
    pub(crate) fn check(&self, limits: &Limits, given: &[Attachment]) -> Result<()> {
        self.budget.check()?;
        Checking::validate(self.check.as_ref(), self.attempts)?;
        let parts = self.files.len() + self.attachments.len();
        if self.prompt.trim().is_empty() && parts == 0 {
            return Err(Error::invalid("prompt is empty; say what the agent should do"));
        }
        check_size("prompt", self.prompt.len(), limits.max_prompt_bytes, "maxPromptBytes")?;
        let bytes = |attachments: &[Attachment]| attachments.iter().map(Attachment::bytes).sum();
        let room = limits.max_attachment_bytes.max(bytes(given));
        check_size("attachments", bytes(&self.attachments), room, "maxAttachmentBytes")?;
        let job = self.job.as_ref().map_or(0, |job| job.as_attachment().bytes());
        check_size("the input", job, limits.max_attachment_bytes, "maxAttachmentBytes")?;
        if parts > MAX_PARTS {
            return Err(Error::too_large(format!("there are {parts} files and attachments; send at most {MAX_PARTS}")));
        }
        let hollow = |part: &Attachment| matches!(part, Attachment::File { file } if file.file_id.is_none() && file.file_data.is_none());
        if let Some(index) = self.attachments.iter().position(hollow) {
            return Err(Error::invalid(format!("attachments[{index}].file needs file_id or file_data")));
        }
        if self.timeout_ms == Some(0) {
            return Err(Error::invalid("timeout is 0; give milliseconds, or leave it out for no timeout"));
        }
        if self.idempotency_key.as_ref().is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
            return Err(Error::invalid(format!("idempotencyKey must be 1 to {MAX_KEY_BYTES} bytes long")));
        }
        let params = &self.runtime_params;
        if !params.is_empty() {
            params.check("runtimeParams")?;
            check_json("runtimeParams", params, params.provider_specific.iter().flat_map(JsonObject::values), limits)?;
        }
        if let Some(schema) = &self.output_schema {
            check_json("outputSchema", schema, [schema], limits)?;
            compile_schema(schema)?;
        }
        Ok(())
    }
}

fn check_size(what: &str, bytes: usize, limit: usize, name: &str) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Error::too_large(format!(
        "{what} is {bytes} bytes, and limits.{name} is {limit}; send less, or raise the limit"
    )))
}

fn check_json<'a>(
    what: &str,
    whole: &impl Serialize,
    parts: impl IntoIterator<Item = &'a Value>,
    limits: &Limits,
) -> Result<()> {
    if parts.into_iter().any(|part| nests_deeper(part, MAX_DEPTH)) {
        return Err(Error::too_large(format!("{what} nests more than {MAX_DEPTH} levels deep; flatten it")));
    }
    let bytes = serde_json::to_vec(whole).map_or(0, |json| json.len());
    check_size(what, bytes, limits.max_metadata_bytes.max(2), "maxMetadataBytes")
}
