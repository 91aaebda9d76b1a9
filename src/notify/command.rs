//! A program that gets each event on its standard input.

use std::collections::BTreeMap;

use async_trait::async_trait;
use callboard_actors::{Receiver, headline};
use serde_json::Value;

use super::DEADLINE;
use crate::{
    Reason, Result,
    process::{self, Program},
};

/// How much of a failed command's last line health shows.
const OUTPUT_CHARS: usize = 300;

pub(super) struct Command {
    program: Program,
    setting: String,
}

impl Command {
    pub fn new(
        id: &str,
        words: &[String],
        env: &BTreeMap<String, String>,
        withheld: &[String],
    ) -> Result<Self, &'static str> {
        let named = words.split_first().filter(|(command, _)| !command.trim().is_empty());
        let (command, args) = named.ok_or(".command names no program")?;
        let (command, args, env, withheld) = (command.clone(), args.to_vec(), env.clone(), withheld.to_vec());
        Ok(Self {
            program: Program { command, args, env, withheld, ..Program::default() },
            setting: format!("{id}.command"),
        })
    }
}

#[async_trait]
impl Receiver for Command {
    async fn receive(&self, event: &Value) -> Result<()> {
        let line = format!("{event}\n");
        let ended = process::feed(&self.program, line.as_bytes(), "its command", &self.setting, DEADLINE).await?;
        let how = match ended.code {
            Some(0) => return Ok(()),
            Some(code) => format!("exited with {code}"),
            None => "did not finish".to_owned(),
        };
        let last_line = headline(ended.output.lines().last().unwrap_or("it printed nothing"), OUTPUT_CHARS);
        Err(Reason::ToolFailed.error(format!("its command {how}: {last_line}")))
    }
}
