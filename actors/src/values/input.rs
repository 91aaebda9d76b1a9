use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Attachment, Bounds, Budget, Checking, JsonObject, Quota, Reach, Result, RuntimeParams, SessionId, Workspace,
    ids::digest, parse_at,
};

/// What a stored turn or session may require of a process, and this version has. Whatever changes how or where work
/// is done gets a name here, which a process that lacks it takes as the sign to leave that work alone.
pub(crate) const FEATURES: &[&str] =
    &[BACKGROUND, BOUNDS, CHECK, EFFORT, FOLLOW_UP, JOB, QUOTA, REACH, RECIPE_2, SEQUEL, WORKSPACE];
const BACKGROUND: &str = "background";
const BOUNDS: &str = "bounds";
const CHECK: &str = "check";
const EFFORT: &str = "effort";
const FOLLOW_UP: &str = "fromSessionId";
const JOB: &str = "job";
const QUOTA: &str = "quota";
const REACH: &str = "reach";
/// A recipe with more than the first release could read.
pub(crate) const RECIPE_2: &str = "recipe-2";
const SEQUEL: &str = "sequel";
const WORKSPACE: &str = "workspace";

/// What a session was created with. It never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionInfo {
    /// The session's id.
    pub id: SessionId,
    /// The agent that answers in it.
    pub agent_id: String,
    /// The caller's metadata, whole.
    #[serde(default, skip_serializing_if = "JsonObject::is_empty")]
    pub metadata: JsonObject,
    /// The folder to work in: absolute, with links resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// Whether it works on a private copy. An agent then finds the copy's folder in `cwd`.
    #[serde(default, skip_serializing_if = "Workspace::is_shared")]
    pub workspace: Workspace,
    /// The named caller that created it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// Whether it closes when its first turn ends.
    #[serde(default)]
    pub single_turn: bool,
    /// When it was created, in milliseconds since the Unix epoch.
    pub created_at: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Arc<Origin>>,
    /// What its callers took away from its agent's rules and sandbox. Its children inherit them.
    #[serde(default, skip_serializing_if = "Bounds::is_empty")]
    pub(crate) bounds: Bounds,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<Arc<Source>>,
}

/// The session that another starts from, and what passes on from it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Source {
    pub session_id: SessionId,
    pub agent_id: String,
    /// How many sessions lead up to the new one.
    pub generation: u32,
    /// Whether the agent's memos hold still, since neither the agent nor its folder has changed.
    pub keeps_memos: bool,
    /// The session that the copy is named after, if one passes on. It stays in its place, since agents find their
    /// records of a conversation by its folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<SessionId>,
    /// The labels that go with the copy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

/// Where a session began, so that it goes on there whichever process takes it up. Its children inherit it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The folder of the process that made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub here: Option<PathBuf>,
    /// The folder to use in its place, for a caller that is confined to the roots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<PathBuf>,
    /// The agent's own folder at the time, for those who list or follow up the session without having that agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own: Option<PathBuf>,
}

impl SessionInfo {
    /// A session that is never stored, to try out an agent with.
    pub(crate) fn trial(agent_id: &str) -> Self {
        Self {
            id: SessionId::generate(),
            agent_id: agent_id.to_owned(),
            metadata: JsonObject::new(),
            cwd: None,
            workspace: Workspace::Shared,
            principal: None,
            single_turn: true,
            created_at: super::now_ms(),
            origin: None,
            bounds: Bounds::default(),
            source: None,
        }
    }

    /// The folder to work in: its `cwd`, or else the agent's own `default`, or else where the session began. A
    /// relative default starts there too.
    pub fn folder(&self, default: Option<&Path>) -> PathBuf {
        let (here, root) =
            self.origin.as_ref().map_or((None, None), |origin| (origin.here.as_ref(), origin.root.as_ref()));
        let here = || here.cloned().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        match (&self.cwd, default, root) {
            (Some(cwd), ..) | (None, None, Some(cwd)) => cwd.clone(),
            (None, Some(default), _) => here().join(default).components().collect(),
            (None, None, None) => here(),
        }
    }

    /// The folder that it began in, if that was recorded.
    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.cwd.clone().or_else(|| Some(self.folder(self.origin.as_ref()?.own.as_deref())))
    }

    /// How the journal names the caller that created it. One with no name is taken to be local.
    pub(crate) fn owner(&self) -> &str {
        self.principal.as_deref().unwrap_or("local")
    }

    /// The session whose turn started it.
    pub(crate) fn parent(&self) -> Option<&str> {
        self.metadata.get("parentSessionId")?.as_str()
    }

    /// The session that its private copy is named after.
    pub(crate) fn copy(&self) -> &SessionId {
        self.source.as_ref().and_then(|source| source.copy.as_ref()).unwrap_or(&self.id)
    }

    /// Whether it starts from the conversation of another agent.
    pub(crate) fn is_hand_over(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.agent_id != self.agent_id)
    }

    /// The [`FEATURES`] that a process needs to run any of its turns.
    pub(crate) fn requires(&self) -> Vec<String> {
        let effort = self.params().is_ok_and(|params| params.effort.is_some());
        let (is_bound, is_isolated) = (!self.bounds.is_empty(), !self.workspace.is_shared());
        in_use([(BOUNDS, is_bound), (EFFORT, effort), (FOLLOW_UP, self.source.is_some()), (WORKSPACE, is_isolated)])
    }

    /// The session's defaults, from `metadata.runtimeParams` and `metadata.provider`.
    pub fn params(&self) -> Result<RuntimeParams> {
        if self.metadata.is_empty() {
            return Ok(RuntimeParams::default());
        }
        let field = |key: &str| self.metadata.get(key).unwrap_or(&Value::Null);
        let params: Option<RuntimeParams> = parse_at("metadata.runtimeParams", field("runtimeParams"))?;
        let mut params = params.unwrap_or_default();
        params.check("metadata.runtimeParams")?;
        params.provider = params.provider.or(parse_at("metadata.provider", field("provider"))?);
        Ok(params)
    }
}

/// What a turn was asked, with local files already read into `attachments`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct TurnInput {
    /// The prompt.
    pub prompt: String,
    /// What came with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// The settings of this prompt alone.
    #[serde(skip_serializing_if = "RuntimeParams::is_empty")]
    pub runtime_params: RuntimeParams,
    /// The JSON Schema that the answer must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// What it may spend.
    #[serde(skip_serializing_if = "Budget::is_empty")]
    pub budget: Budget,
    /// Who sent it: a caller's name, or `local` or `remote` for one that has none. A child has its parent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// That caller's quota at the time, which holds whichever process runs it.
    #[serde(skip_serializing_if = "Quota::is_empty")]
    pub(crate) quota: Quota,
    /// Whether the caller is on another machine, and so confined to the roots.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub remote: bool,
    /// How many turns are above it.
    #[serde(skip_serializing_if = "super::is_zero")]
    pub depth: u32,
    /// The caller's W3C trace context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<Arc<str>>,
    /// What its caller may use, if not everything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reach: Option<Arc<Reach>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<Job>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) checking: Option<Box<Checking>>,
    /// Whether nobody sent it, and it stands for work that the agent did unasked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) sequel: bool,
    /// Whether it, or the turn that started it, was left to work with nobody watching.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) background: bool,
    /// Empty, unless a newer Callboard wrote something here that this one does not know.
    #[serde(flatten, skip_serializing)]
    pub(crate) newer: JsonObject,
}

/// What an internal agent is to do, such as the recipe of a run. Only that agent looks inside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job(Arc<Value>);

impl Job {
    /// Jobs have only string keys, so this cannot fail.
    pub fn new(job: &impl Serialize) -> Self {
        Self(Arc::new(serde_json::to_value(job).unwrap_or_default()))
    }

    /// The [`FEATURES`] that it names in its field `requires`.
    fn requires(&self) -> impl Iterator<Item = String> {
        self.0["requires"].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned)
    }

    /// The job as the first store format has it, ahead of the prompt's own attachments.
    pub fn as_attachment(&self) -> Attachment {
        Attachment::text(self.0.to_string())
    }
}

impl TurnInput {
    /// The size of its prompt and attachments.
    pub(crate) fn bytes(&self) -> usize {
        self.prompt.len() + self.attachments.iter().map(Attachment::bytes).sum::<usize>()
    }

    pub(crate) fn reach(&self) -> &Reach {
        self.reach.as_deref().unwrap_or(Reach::ALL)
    }

    /// A prompt with nothing else.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    /// The job and the attachments of the first prompt to an internal agent, in either store format.
    pub(crate) fn job<T: DeserializeOwned>(&self) -> Result<(T, &[Attachment])> {
        let read = match (&self.job, &self.attachments[..]) {
            (Some(Job(job)), attachments) => T::deserialize(&**job).ok().zip(Some(attachments)),
            (None, [Attachment::Text { text }, rest @ ..]) => serde_json::from_str(text).ok().zip(Some(rest)),
            (None, _) => None,
        };
        read.ok_or_else(|| super::Error::invalid("this agent takes no prompts; it only serves other tools"))
    }

    /// The same prompt as a process that knows only the first store format reads it.
    pub(crate) fn in_format_1(mut self) -> Self {
        self.attachments
            .splice(0..0, self.job.take_if(|job| job.requires().next().is_none()).as_ref().map(Job::as_attachment));
        self
    }

    /// The [`FEATURES`] that a process needs to run it.
    pub(crate) fn requires(&self) -> Vec<String> {
        let used = [
            (BACKGROUND, self.background),
            (CHECK, self.checking.is_some()),
            (EFFORT, self.runtime_params.effort.is_some()),
            (JOB, self.job.is_some()),
            (QUOTA, !self.quota.is_empty()),
            (REACH, self.reach.is_some()),
            (SEQUEL, self.sequel),
        ];
        in_use(used).into_iter().chain(self.job.iter().flat_map(Job::requires)).collect()
    }

    pub(crate) fn is_understood(&self) -> bool {
        self.newer.is_empty()
    }

    /// Tells a repeat of an idempotency key from another prompt under the same key. It is stored, so what goes into
    /// it can never change.
    pub(crate) fn fingerprint(&self, agent_id: Option<&str>, files: &[PathBuf]) -> String {
        let job = self.job.as_ref().map(Job::as_attachment);
        let attachments: Vec<_> = job.iter().chain(&self.attachments).collect();
        let files: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
        digest(&(&self.prompt, attachments, agent_id, files)).simple().to_string()
    }
}

fn in_use<const N: usize>(features: [(&str, bool); N]) -> Vec<String> {
    features.into_iter().filter(|(_, used)| *used).map(|(feature, _)| feature.to_owned()).collect()
}
