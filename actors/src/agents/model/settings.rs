//! How providers and model agents are set up.

use schemars::JsonSchema;
use serde::Deserialize;

use super::BuiltinTool;
use crate::{PermissionPolicy, Rules, RuntimeParams, Sandbox, Workspace};

/// How the runtime treats a [`Provider`](super::Provider).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProviderSettings {
    /// The models that callers are shown. The first is the default.
    pub models: Vec<String>,
    /// The lowest layer of settings.
    pub defaults: RuntimeParams,
    /// Calls under way at once. More wait their turn.
    pub max_concurrent: usize,
    /// Further attempts after a retryable failure.
    pub max_retries: u32,
    /// The size of its models' context. Without it, the provider is asked, or a refusal shows it.
    pub context_tokens: Option<u64>,
}

impl Default for ProviderSettings {
    fn default() -> Self {
        let (models, defaults, context_tokens) = Default::default();
        Self { models, defaults, max_concurrent: 64, max_retries: 2, context_tokens }
    }
}

impl ProviderSettings {
    /// Lists one more model.
    #[must_use]
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.models.push(model.into());
        self
    }
}

/// An agent that answers with models and tools: one entry of the config's `agents`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelAgent {
    /// The provider for prompts that name none. Otherwise it is the first.
    pub default_provider_id: Option<String>,
    /// The providers it may use. Otherwise all of them.
    pub providers: Option<Vec<String>>,
    /// Who takes over, in order, when a provider is down, is out of credit or lacks the model.
    pub fallback: Vec<Fallback>,
    /// A sentence that helps a caller choose this agent.
    pub description: Option<String>,
    /// Standing instructions for the model.
    pub system_prompt: Option<String>,
    /// Words that callers can filter agents by.
    pub capabilities: Vec<String>,
    /// Settings laid over the provider's.
    pub defaults: RuntimeParams,
    /// The built-in tools that it has, in the session's folder. By default, none.
    pub tools: Vec<BuiltinTool>,
    /// Where its sessions work unless they choose. Only an agent with built-in tools can be isolated.
    pub workspace: Workspace,
    /// The MCP servers and other tool sources it may use. Otherwise all of them.
    pub mcp_servers: Option<Vec<String>>,
    /// How many times in one turn the model may call tools and see their results.
    pub max_tool_rounds: u32,
    /// What happens when the model calls a tool. Unless it is given, the built-in `edit` and `execute` ask, and all else
    /// is allowed.
    #[schemars(with = "Rules")]
    pub permissions: PermissionPolicy,
    /// Whether `permissions` was given, and is not just the default.
    #[serde(skip)]
    has_permissions: bool,
    /// Exceptions to `permissions`. A config file has them in that key, as an object.
    #[serde(skip)]
    pub rules: Rules,
    /// What holds its built-in tools, its checks and its set-up commands.
    pub sandbox: Sandbox,
    /// Whether its turns go on when the stdio server or command that took them ends, unless they say otherwise.
    pub background: bool,
    /// How long one tool call may take.
    #[schemars(range(min = 1))]
    pub tool_timeout_ms: u64,
    /// How much of a tool's result the model is given.
    #[schemars(range(min = 1))]
    pub max_tool_result_chars: usize,
    /// What happens to old turns when the model's context fills.
    pub compaction: Compaction,
}

impl Default for ModelAgent {
    fn default() -> Self {
        Self {
            default_provider_id: None,
            providers: None,
            fallback: Vec::new(),
            description: None,
            system_prompt: None,
            capabilities: vec!["chat".into()],
            defaults: RuntimeParams::default(),
            tools: Vec::new(),
            workspace: Workspace::default(),
            mcp_servers: None,
            max_tool_rounds: 25,
            permissions: PermissionPolicy::Allow,
            has_permissions: false,
            rules: Rules::default(),
            sandbox: Sandbox::default(),
            background: false,
            tool_timeout_ms: 300_000,
            max_tool_result_chars: 100_000,
            compaction: Compaction::default(),
        }
    }
}

impl ModelAgent {
    /// Sets the standing instructions.
    #[must_use]
    pub fn with_system_prompt(self, prompt: impl Into<String>) -> Self {
        Self { system_prompt: Some(prompt.into()), ..self }
    }

    /// Sets what happens when the model calls a tool.
    #[must_use]
    pub fn with_permissions(self, permissions: PermissionPolicy) -> Self {
        Self { permissions, has_permissions: true, ..self }
    }

    /// Sets its built-in tools. `edit` and `execute` ask, unless [`ModelAgent::with_permissions`] or a rule says otherwise.
    #[must_use]
    pub fn with_tools(self, tools: impl IntoIterator<Item = BuiltinTool>) -> Self {
        Self { tools: tools.into_iter().collect(), ..self }
    }

    /// Its rules, with their default.
    pub(super) fn all_rules(&self) -> crate::Result<Rules> {
        let is_unsaid =
            !self.has_permissions && self.permissions == PermissionPolicy::Allow && self.rules.default.is_none();
        match is_unsaid && self.tools.iter().any(|tool| !tool.only_reads()) {
            true => self.rules.or(PermissionPolicy::AllowReads).allowing("tool"),
            false => Ok(self.rules.or(self.permissions)),
        }
    }

    /// Changes any other setting.
    #[must_use]
    pub fn configure(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }
}

/// What happens to the oldest turns of a conversation that fills the model's context. The journal keeps them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Compaction {
    /// The model writes a summary, which takes their place.
    #[default]
    Summarize,
    /// They are left out.
    Drop,
}

/// A provider that takes over from one that failed.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a provider's id, or {\"provider\": ID, \"model\": NAME}")]
#[non_exhaustive]
pub enum Fallback {
    /// A provider's id. Its default model is used.
    Provider(String),
    /// One model of a provider.
    Model {
        /// The provider's id.
        provider: String,
        /// The model's name.
        model: String,
    },
}

impl Fallback {
    pub(super) fn parts(&self) -> (&str, Option<&String>) {
        match self {
            Self::Provider(provider) => (provider, None),
            Self::Model { provider, model } => (provider, Some(model)),
        }
    }
}
