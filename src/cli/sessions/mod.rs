//! `callboard sessions`: what is in the store, whichever process put it there.

mod attend;
mod find;
mod list;
mod prune;

use std::{process::ExitCode, time::Duration};

use serde_json::json;

use self::find::find_job;
pub(super) use self::find::{find, find_work};
#[cfg(feature = "tui")]
pub(super) use self::list::overview;
use super::{Global, changes, export, lifetime::with_runtime, terminal, transcript::Transcript, wording};
use crate::{
    Decision, Error, PermissionId, Reason, Result, Runtime, SessionId, SessionView, StatusQuery, workspaces::Apply,
};

/// List, read, steer and remove stored sessions
#[derive(clap::Args)]
#[command(after_help = "SESSION is a session's id, the end of it, or \"last\".")]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List sessions, newest first. On a terminal, those that need you come first
    #[command(alias = "ls")]
    List(list::Args),
    /// Show where a session stands, and its latest answer
    Show { session: String },
    /// Follow a session's running turn as it goes. Ctrl-C leaves it running
    Watch { session: String },
    /// Wait until any or all of some sessions are done or need a decision
    Wait(attend::Wait),
    /// Give a running turn a further instruction, now
    Steer {
        session: String,
        /// What to tell the agent
        #[arg(required = true)]
        prompt: Vec<String>,
    },
    /// Print a whole session as Markdown, or with --json its journal
    Export { session: String },
    /// Stop a session's running and queued turns
    Cancel { session: String },
    /// Answer the request for permission that a session waits on
    #[command(group = clap::ArgGroup::new("answer").required(true))]
    Permit {
        session: String,
        /// The request's id, to be sure of answering the one you saw
        permission: Option<String>,
        /// Allow it
        #[arg(long, group = "answer")]
        allow: bool,
        /// Deny it
        #[arg(long, group = "answer")]
        deny: bool,
        /// Allow the same for the rest of the session
        #[arg(long, conflicts_with = "deny")]
        remember: bool,
        /// What to fill in, as a JSON object, if the request is a server's form
        #[arg(long, value_name = "JSON", conflicts_with = "deny", value_parser = |text: &str| serde_json::from_str::<crate::JsonObject>(text))]
        values: Option<crate::JsonObject>,
        /// Why. With a denial the agent is told it
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Print what an isolated session changed, as a patch
    Diff {
        session: String,
        /// Only these files or folders, from the top of the repository
        paths: Vec<String>,
    },
    /// Merge what an isolated session changed into your tree
    Apply {
        session: String,
        /// Only these files or folders, from the top of the repository
        paths: Vec<String>,
        /// Commit them on this new branch, and leave your tree as it is
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
    /// Delete an isolated session's copy, with its changes
    Discard { session: String },
    /// Delete sessions and those that they started, and stop what they are running
    Rm {
        #[arg(required = true, value_name = "SESSION")]
        sessions: Vec<String>,
    },
    /// Delete old sessions, except those that are running, waiting or have changes to apply
    Prune(prune::Args),
}

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let json = global.json;
    with_runtime(global.config()?, async |runtime| {
        match args.action.unwrap_or(Action::List(list::Args::default())) {
            Action::List(args) => list::run(runtime, args, json).await,
            Action::Watch { session } => {
                return attend::watch(runtime, &find_job(runtime, &session).await?, json).await;
            }
            Action::Wait(args) => return attend::wait(runtime, args, json).await,
            Action::Steer { session, prompt } => {
                attend::steer(runtime, &find(runtime, &session).await?, prompt.join(" "), json).await
            }
            Action::Show { session } => {
                let view = runtime.status(&find(runtime, &session).await?, StatusQuery::default()).await?;
                if json { terminal::json(&view) } else { show(&view) }
            }
            Action::Export { session } => export::print(runtime, &find(runtime, &session).await?, json).await,
            Action::Cancel { session } => cancel(runtime, &find(runtime, &session).await?, json).await,
            Action::Permit { session, permission, allow, remember, values, reason, .. } => {
                let decision = Decision::from(allow).with_reason(reason.unwrap_or_default()).with_remember(remember);
                let decision = decision.with_values(values.unwrap_or_default());
                permit(runtime, &find(runtime, &session).await?, permission.map(Into::into), decision, json).await
            }
            Action::Diff { session, paths } => {
                changes::diff(runtime, &find_work(runtime, &session).await?, paths, json).await
            }
            Action::Apply { session, paths, branch } => {
                let mut how = Apply::default();
                (how.paths, how.branch) = (paths, branch);
                changes::apply(runtime, &find_work(runtime, &session).await?, how, json).await
            }
            Action::Discard { session } => changes::discard(runtime, &find_work(runtime, &session).await?, json).await,
            Action::Prune(args) => prune::run(runtime, args, json).await,
            Action::Rm { sessions } => remove(runtime, &sessions, json).await,
        }?;
        Ok(ExitCode::SUCCESS)
    })
    .await
}

fn show(SessionView { session, turn, .. }: &SessionView) -> Result<()> {
    let id = &session.session_id;
    let field = |name: &str, value: &str| match value {
        "" => Ok(()),
        _ => terminal::print(format!("{name:<9}{}", value.replace('\n', "\n         "))),
    };
    field("session", id.as_str())?;
    field("agent", &session.agent_id)?;
    field("status", &session.status.to_string())?;
    field("folder", &session.cwd.as_ref().map(|cwd| cwd.display().to_string()).unwrap_or_default())?;
    field("follows", session.from_session_id.as_ref().map_or("", SessionId::as_str))?;
    field("title", &session.title)?;
    field("copy", session.workspace.as_ref().and_then(|copy| copy["path"].as_str()).unwrap_or_default())?;
    field("active", &wording::ago(session.last_activity_at))?;
    let Some(turn) = turn else { return Ok(()) };
    field("doing", turn.activity.as_deref().filter(|_| !turn.done).unwrap_or_default())?;
    field("needs", turn.waits_for.as_deref().unwrap_or_default())?;
    field("used", &wording::facts(turn).join(" · "))?;
    field("stopped", &wording::cut_short(turn).unwrap_or_default())?;
    field("error", turn.failure.as_ref().map_or("", Error::message))?;
    turn.warnings.iter().try_for_each(|warning| field("warning", warning))?;
    if let Some(permission) = &turn.permission {
        let (title, detail) = wording::question(permission);
        field("request", format!("{title}\n{detail}").trim_end())?;
        field("answer", &wording::how_to_answer(id, permission))?;
    }
    if turn.text.is_empty() { Ok(()) } else { terminal::print(format!("\n{}", turn.text)) }
}

async fn cancel(runtime: &Runtime, session: &SessionId, json: bool) -> Result<()> {
    let cancelled = runtime.cancel(session, None).await?;
    if json {
        return terminal::json(&json!({"cancelled": cancelled, "sessionId": session}));
    }
    terminal::note(if cancelled { "cancelled" } else { "nothing was running" });
    Ok(())
}

async fn permit(
    runtime: &Runtime,
    id: &SessionId,
    named: Option<PermissionId>,
    decision: Decision,
    json: bool,
) -> Result<()> {
    // The latest turn may be queued behind the one that asks, so the journal is the place to look.
    let transcript = Transcript::read(runtime, id).await?;
    let Some(asked) = transcript.question() else {
        let message = format!("session {id} is not waiting for permission");
        return Err(Reason::PermissionNotFound.error(message));
    };
    let allow = decision.allow;
    let turn = runtime.decide(id, named.as_ref().unwrap_or(&asked.permission_id), decision).await?;
    if json {
        return terminal::json(&turn.wait(Some(Duration::ZERO)).await?);
    }
    terminal::note(format!("{}: {}", wording::decision(allow), wording::topic(asked)));
    Ok(())
}

async fn remove(runtime: &Runtime, names: &[String], json: bool) -> Result<()> {
    // A slip in one name removes nothing.
    let mut sessions = indexmap::IndexSet::new();
    for name in names {
        sessions.insert(find(runtime, name).await?);
    }
    for session in &sessions {
        match runtime.remove(session).await {
            // It has gone with its parent.
            Err(error) if error.is(Reason::SessionNotFound) => {}
            removed => removed?,
        }
        terminal::note(format!("removed {session}"));
    }
    if json { terminal::json(&json!({"removed": sessions})) } else { Ok(()) }
}
