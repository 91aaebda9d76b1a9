//! `execute`: one command line, to its end or its deadline.

use std::time::Duration;

use callboard_actors::{
    headline,
    model::{ToolContext, ToolOutput},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::folder::Folder;
use crate::{
    PermissionRequest, Reason, Result,
    process::{self, Finished, Program},
    sandbox,
};

pub(super) const DESCRIPTION: &str = "Run a shell command, and get its exit code and output. Each starts afresh in the \
    working folder, has no input, and leaves nothing running. Only the start and the end of a long output are kept.";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const TITLE_CHARS: usize = 120;
/// Git would otherwise wait for a person, and a `callboard` among the commands would take its caller for one.
const UNATTENDED: [(&str, &str); 3] = [("CALLBOARD_AGENT", "1"), ("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0")];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Arguments {
    command: String,
    timeout_ms: Option<u64>,
}

pub(super) fn properties() -> Value {
    json!({
        "command": {"type": "string", "minLength": 1},
        "timeoutMs": {"type": "integer", "minimum": 1, "description": "By default 120000."},
    })
}

pub(super) async fn run(
    Arguments { command, timeout_ms }: Arguments,
    folder: Folder,
    context: &ToolContext,
    withheld: &[String],
) -> Result<ToolOutput> {
    let title = format!("Run {}", headline(&command, TITLE_CHARS));
    context.permit(PermissionRequest::new(&title, "execute").with_command(&command)).await?;

    // Models write for bash, and the rules have read the line as bash does.
    let bash = Program::bash(&command).map_err(|error| Reason::NotInstalled.error(error.to_string()))?;
    let mut program = Program { cwd: Some(folder.real), withheld: withheld.to_vec(), ..bash };
    program.env.extend(UNATTENDED.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let program = sandbox::confine(program, folder.policy.confinement.as_ref()).await?;
    let deadline = timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis).min(context.time_limit());
    let Finished { code, output } = process::run(&program, "the shell", "PATH", deadline).await?;

    context.turn().into_iter().for_each(|turn| turn.suspect_sandbox(&format!("{title:?}"), &output));
    let ending = code.map(|code| format!("[exit code {code}]")).unwrap_or_default();
    Ok(ToolOutput::from(output).with_text(ending).with_error(code != Some(0)))
}
