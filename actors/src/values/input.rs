use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Attachment, Budget, JsonObject, Result, RuntimeParams, SessionId, ids::digest, parse_at};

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
    /// The named caller that created it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// Whether it closes when its first turn ends.
    #[serde(default)]
    pub single_turn: bool,
    /// When it was created, in milliseconds since the Unix epoch.
    pub created_at: u64,
}

impl SessionInfo {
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
    /// Whether the caller is on another machine, and so confined to the roots.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub remote: bool,
    /// How many turns are above it.
    #[serde(skip_serializing_if = "super::is_zero")]
    pub depth: u32,
    /// The caller's W3C trace context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<Arc<str>>,
}

impl TurnInput {
    /// A prompt with nothing else.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    /// Tells a true repeat of an idempotency key from other work under the same key. It is stored.
    pub(crate) fn fingerprint(&self, agent_id: Option<&str>, files: &[PathBuf]) -> String {
        let files: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
        digest(&(&self.prompt, &self.attachments, agent_id, files)).simple().to_string()
    }
}
