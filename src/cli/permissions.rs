//! `callboard permissions`, and the flags that narrow a session.

use std::{path::PathBuf, process::ExitCode};

use callboard_actors::parse_at;
use serde_json::json;

use super::{Global, lifetime::with_runtime, terminal};
use crate::{
    Error, NewSession, PermissionRequest, Result,
    permissions::{Rule, Rules, Ruling, Sandbox, SandboxMode},
};

const EXAMPLES: &str = "\
Examples:
  callboard permissions explain execute 'cargo test && git push'
  callboard permissions explain --agent codex edit src/main.rs
  callboard permissions explain 'tool(fs__read_file)'";

/// Find out what an agent's rules decide
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say which rule would decide a request. Nothing is run
    #[command(after_help = EXAMPLES)]
    Explain {
        /// The agent [default: the default agent]
        #[arg(short, long, value_name = "ID")]
        agent: Option<String>,
        /// The session's folder [default: the agent's cwd setting, or this folder]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        #[command(flatten)]
        narrowing: Narrowing,
        /// read, search, edit, delete, move, execute, fetch, think, switch_mode, other or tool
        kind: String,
        /// The command line, the paths, the address or the tool's name
        detail: Vec<String>,
    },
}

/// The flags that take away from what an agent may do.
#[derive(clap::Args, Default)]
pub(crate) struct Narrowing {
    /// Deny the requests that this rule names, such as 'execute(git push *)' (repeatable)
    #[arg(long, value_name = "RULE")]
    deny: Vec<Rule>,
    /// Hold the session in a sandbox: workspace or read-only
    #[arg(long, value_name = "MODE", value_parser = mode)]
    sandbox: Option<SandboxMode>,
}

fn mode(word: &str) -> Result<SandboxMode> {
    parse_at("", &json!(word))
}

impl Narrowing {
    /// A new session's `permissions` and `sandbox`.
    pub fn bounds(&self) -> (Option<Rules>, Option<Sandbox>) {
        let mut rules = Rules::default();
        rules.deny.clone_from(&self.deny);
        ((!self.deny.is_empty()).then_some(rules), self.sandbox.map(Sandbox::from))
    }
}

pub(super) async fn run(Args { action }: Args, global: &Global) -> Result<ExitCode> {
    let Action::Explain { agent, cwd, narrowing, kind, detail } = action;
    let request = request(&kind, detail)?;
    let mut config = global.config()?;
    config.store = Some("memory".into());
    with_runtime(config, async |runtime| {
        let agent = runtime.find_agent(agent.as_deref())?;
        let mut session = NewSession::from(agent.as_str());
        (session.cwd, (session.permissions, session.sandbox)) = (cwd, narrowing.bounds());
        let verdict = runtime.explain(session, request).await?;
        if global.json {
            let mut result = json!(verdict);
            result["agentId"] = agent.into();
            return terminal::json(&result).map(|()| ExitCode::SUCCESS);
        }
        let ruling = match verdict.ruling {
            Ruling::Allow => "allow",
            Ruling::Deny => "deny",
            _ => "ask",
        };
        let by = match verdict.rule.as_deref() {
            None | Some("default") => "the default".to_owned(),
            Some("sandbox") => "the sandbox".to_owned(),
            Some(rule) => rule.to_owned(),
        };
        let note = verdict.note.map(|note| format!("\n  about: {}", terminal::one_line(&note))).unwrap_or_default();
        terminal::print(format!("{ruling}\n  agent: {}\n  by:    {by}{note}", terminal::one_line(&agent)))?;
        Ok(ExitCode::SUCCESS)
    })
    .await
}

/// A request may also be written as a rule is.
fn request(kind: &str, mut detail: Vec<String>) -> Result<PermissionRequest> {
    let (kind, inner) = kind.strip_suffix(')').and_then(|rule| rule.split_once('(')).unwrap_or((kind, ""));
    detail.splice(0..0, (!inner.is_empty()).then(|| inner.to_owned()));
    kind.parse::<Rule>()?;
    let (request, text) = (PermissionRequest::new(kind, kind), detail.join(" "));
    Ok(match kind {
        "tool" if detail.len() == 1 => PermissionRequest::new(&text, "other").with_tool(text),
        "tool" => return Err(Error::invalid("name one tool, as in: tool fs__read_file")),
        _ if detail.is_empty() => request,
        "execute" => request.with_command(text).with_detail(json!({"cwd": "."})),
        "fetch" => request.with_detail(json!({"url": text})),
        _ => request.with_paths(detail),
    })
}
