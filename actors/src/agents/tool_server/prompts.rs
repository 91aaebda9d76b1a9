//! The prompts that servers offer to people.

use serde::{Deserialize, Serialize};

/// A prompt of an MCP server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HostedPrompt {
    /// The server that has it.
    pub server: String,
    /// Its name there.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// What it is filled in with.
    pub arguments: Vec<PromptArgument>,
}

/// A text that a [`HostedPrompt`] is filled in with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PromptArgument {
    /// Its name.
    pub name: String,
    /// Whether it must be given.
    pub required: bool,
}
