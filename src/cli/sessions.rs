//! `callboard sessions`: what is in the store, whichever process put it there.

use std::{process::ExitCode, time::Duration};

use serde_json::{Value, json};

use super::{Global, changes, export, lifetime::with_runtime, terminal, wording};
use crate::{
    Decision, Error, ListQuery, PermissionId, Reason, Result, Runtime, SessionId, SessionView, StatusQuery,
    workspaces::Apply,
};

/// The shortest end of an id that may stand for it. Ids start with their time, so it is their ends that differ.
const SHORTEST_END: usize = 4;

/// List, read, steer and remove stored sessions
#[derive(clap::Args)]
#[command(after_help = "SESSION is a session's id, the end of it, or \"last\".")]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List sessions, newest first
    #[command(alias = "ls")]
    List {
        /// Only this agent's
        #[arg(short, long, value_name = "ID")]
        agent: Option<String>,
        /// How many, up to 1000 [default: 20]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
        /// Where the page before ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Show where a session stands, and its latest answer
    Show { session: String },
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
    /// Delete sessions, and stop what they are running
    Rm {
        #[arg(required = true, value_name = "SESSION")]
        sessions: Vec<String>,
    },
}

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let json = global.json;
    with_runtime(global.config()?, async |runtime| {
        match args.action.unwrap_or(Action::List { agent: None, limit: None, cursor: None }) {
            Action::List { agent, limit, cursor } => {
                let mut query = ListQuery::default();
                (query.agent_id, query.limit, query.cursor) = (agent, limit, cursor);
                list(runtime, query, json).await
            }
            Action::Show { session } => {
                let view = runtime.status(&find(runtime, &session).await?, StatusQuery::default()).await?;
                if json { terminal::json(&view) } else { show(&view) }
            }
            Action::Export { session } => export::print(runtime, &find(runtime, &session).await?, json).await,
            Action::Cancel { session } => cancel(runtime, &find(runtime, &session).await?, json).await,
            Action::Permit { session, permission, allow, reason, .. } => {
                let decision = Decision::from(allow).with_reason(reason.unwrap_or_default());
                permit(runtime, &find(runtime, &session).await?, permission.map(Into::into), decision, json).await
            }
            Action::Diff { session, paths } => {
                changes::diff(runtime, &find_copy(runtime, &session).await?, paths, json).await
            }
            Action::Apply { session, paths, branch } => {
                let mut how = Apply::default();
                (how.paths, how.branch) = (paths, branch);
                changes::apply(runtime, &find_copy(runtime, &session).await?, how, json).await
            }
            Action::Discard { session } => changes::discard(runtime, &find_copy(runtime, &session).await?, json).await,
            Action::Rm { sessions } => remove(runtime, &sessions, json).await,
        }?;
        Ok(ExitCode::SUCCESS)
    })
    .await
}

/// As [`find`], where a fan-out stands for its best result, and a copy may have outlived its session.
async fn find_copy(runtime: &Runtime, name: &str) -> Result<SessionId> {
    let mut id = match find(runtime, name).await {
        Err(error) if error.is(Reason::SessionNotFound) && uuid::Uuid::try_parse(name).is_ok() => {
            return Ok(name.into());
        }
        found => found?,
    };
    // A fan-out can end in the same millisecond as its last target, which may be one that failed its check.
    if let Some(Value::String(parent)) = runtime.session(&id).await?.metadata.get("parentSessionId")
        && name.trim().eq_ignore_ascii_case("last")
    {
        id = parent.as_str().into();
    }
    let turn = runtime.status(&id, StatusQuery::default()).await?.turn;
    let best = turn.and_then(|turn| {
        let best = usize::try_from(turn.extra.get("best")?.as_u64()?).ok()?;
        turn.extra.get("sessionIds")?[best].as_str().map(SessionId::from)
    });
    Ok(best.unwrap_or(id))
}

/// The session that a person means by `name`: its id, the end of its id, or `last`.
pub(super) async fn find(runtime: &Runtime, name: &str) -> Result<SessionId> {
    let name = name.trim().to_lowercase();
    match runtime.session(&name.as_str().into()).await {
        Err(error) if error.is(Reason::SessionNotFound) => {}
        found => return found.map(|info| info.id.clone()),
    }
    let (mut query, mut matches) = (ListQuery::default(), Vec::new());
    query.limit = Some(if name == "last" { 1 } else { usize::MAX });
    while name.len() >= SHORTEST_END {
        let page = runtime.list(query.clone()).await?;
        let ids = page.sessions.into_iter().map(|session| session.session_id);
        matches.extend(ids.filter(|id| name == "last" || id.as_str().ends_with(&name)));
        query.cursor = page.next_cursor;
        if query.cursor.is_none() || name == "last" {
            break;
        }
    }
    match matches.as_slice() {
        [only] => Ok(only.clone()),
        [] => {
            let message = format!("there is no session {name:?}; `callboard sessions list` shows those there are");
            Err(Reason::SessionNotFound.error(message))
        }
        many => Err(Error::invalid(format!("the ids of {} sessions end in {name:?}; give more of it", many.len()))),
    }
}

async fn list(runtime: &Runtime, query: ListQuery, json: bool) -> Result<()> {
    let page = runtime.list(query).await?;
    if json {
        return terminal::json(&page);
    }
    if page.sessions.is_empty() {
        terminal::note("there are no sessions; `callboard run` starts one");
        return Ok(());
    }
    let rows = page.sessions.into_iter().map(|session| {
        let (id, active) = (session.session_id.to_string(), wording::ago(session.last_activity_at));
        [id, session.agent_id, session.status.to_string(), active, session.title]
    });
    terminal::table(["SESSION", "AGENT", "STATUS", "ACTIVE", "TITLE"], rows)?;
    page.next_cursor.inspect(|cursor| terminal::note(format!("there are more: add --cursor {cursor}")));
    Ok(())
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
        field("answer", &format!("callboard sessions permit {id} {} --allow (or --deny)", permission.permission_id))?;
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
    let transcript = export::transcript(runtime, id).await?;
    let Some(asked) = transcript.question() else {
        let message = format!("session {id} is not waiting for permission");
        return Err(Reason::PermissionNotFound.error(message));
    };
    let allow = decision.allow;
    let turn = runtime.decide(id, named.as_ref().unwrap_or(&asked.permission_id), decision).await?;
    if json {
        return terminal::json(&turn.wait(Some(Duration::ZERO)).await?);
    }
    terminal::note(format!("{}: {}", wording::decision(Some(allow)), wording::topic(asked)));
    Ok(())
}

async fn remove(runtime: &Runtime, names: &[String], json: bool) -> Result<()> {
    // A slip in one name removes nothing.
    let mut sessions = indexmap::IndexSet::new();
    for name in names {
        sessions.insert(find(runtime, name).await?);
    }
    for session in &sessions {
        runtime.remove(session).await?;
        terminal::note(format!("removed {session}"));
    }
    if json { terminal::json(&json!({"removed": sessions})) } else { Ok(()) }
}
