//! Checks as child processes.

use std::{path::Path, time::Duration};

use async_trait::async_trait;
use callboard_actors::{
    rules::Confinement,
    workspace::{CheckInput, Checks, Ran},
};
use indexmap::IndexMap;

use super::Check;
use crate::{
    Error, Result,
    config::workspaces::CheckConfig,
    process::{self, Program},
    sandbox,
};

const DEFAULT_TIMEOUT_MS: u64 = 600_000;

pub(super) struct Commands {
    pub named: IndexMap<String, CheckConfig>,
    pub withheld: Vec<String>,
}

impl CheckConfig {
    pub(super) fn of_words(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut words = words.into_iter().map(Into::into);
        let command = words.next().unwrap_or_default();
        Self { command, args: words.collect(), env: Default::default(), timeout_ms: None }
    }
}

#[async_trait]
impl Checks for Commands {
    fn names(&self) -> Vec<String> {
        self.named.keys().cloned().collect()
    }

    async fn run(
        &self,
        check: &Check,
        folder: &Path,
        input: CheckInput,
        confinement: Option<&Confinement>,
    ) -> Result<Ran> {
        let found = match check {
            Check::Named(name) => self.named.get(name).cloned().zip(Some(format!("checks.{name}.command"))),
            Check::Command(words) => Some((CheckConfig::of_words(words), "check".to_owned())),
            _ => None,
        };
        let (CheckConfig { command, args, env, timeout_ms }, setting) =
            found.ok_or_else(|| Error::invalid(format!("there is no check {check}")))?;
        // The config has the last word.
        let env = input.variables.into_iter().chain(env).collect();
        let (cwd, withheld) = (Some(folder.to_owned()), self.withheld.clone());
        let program = Program { command, args, env, cwd, withheld, ..Program::default() };
        let program = sandbox::confine(program, confinement).await?;
        let deadline = Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));
        let finished = process::feed(&program, input.stdin.as_bytes(), "the check", &setting, deadline).await?;
        Ok(Ran { exit_code: finished.code, output: finished.output })
    }

    async fn probe(&self, confinement: &Confinement) -> Result<()> {
        let program = Program { cwd: Some(confinement.folder.clone()), ..Program::default() };
        sandbox::confine(program, Some(confinement)).await.map(drop)
    }
}
