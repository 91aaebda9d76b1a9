//! Where a session works, and how a turn's work is checked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Result};

const MAX_ATTEMPTS: u32 = 20;
const MAX_CHECK_BYTES: usize = 64 << 10;

/// Whose files a session works on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Workspace {
    /// Those in its folder.
    #[default]
    Shared,
    /// Those in a private copy of the git repository that holds its folder.
    Isolated,
}

impl Workspace {
    pub(crate) fn is_shared(&self) -> bool {
        *self == Self::Shared
    }
}

/// A command that tells whether a turn's work is right, by exiting with 0. A string converts to the one of that name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected the name of a configured check, or a command as a list of words")]
#[non_exhaustive]
pub enum Check {
    /// One that is configured.
    Named(String),
    /// A program and its arguments.
    Command(Vec<String>),
}

impl From<&str> for Check {
    fn from(name: &str) -> Self {
        Self::Named(name.to_owned())
    }
}

impl Check {
    /// A program and its arguments. No shell reads them.
    pub fn command(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Command(words.into_iter().map(Into::into).collect())
    }
}

/// Its name, or its words as a shell would need them.
impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let quoted = |word: &String| {
            let plain =
                !word.is_empty() && word.chars().all(|char| char.is_alphanumeric() || "-_./=:,@+".contains(char));
            if plain { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
        };
        match self {
            Self::Named(name) => f.write_str(name),
            Self::Command(words) => f.write_str(&words.iter().map(quoted).collect::<Vec<_>>().join(" ")),
        }
    }
}

/// A turn's check as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checking {
    pub check: Check,
    pub attempts: u32,
    /// Whether the user or the host program wrote it, and not a caller of the tools.
    pub vouched: bool,
}

impl Checking {
    pub fn validate(check: Option<&Check>, attempts: Option<u32>) -> Result<()> {
        Err(Error::invalid(match (check, attempts) {
            (None, Some(2..)) => "attempts needs a check, which says when to try again".to_owned(),
            (_, Some(count)) if !(1..=MAX_ATTEMPTS).contains(&count) => {
                format!("attempts must be from 1 to {MAX_ATTEMPTS}")
            }
            (Some(Check::Command(words)), _) if words.first().is_none_or(|program| program.trim().is_empty()) => {
                "check is empty; give a program and its arguments".to_owned()
            }
            (Some(check), _) if check.to_string().len() > MAX_CHECK_BYTES => {
                format!("check is over {MAX_CHECK_BYTES} bytes; put it in a script")
            }
            _ => return Ok(()),
        }))
    }
}
