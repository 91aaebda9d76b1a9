//! `callboard sessions list`.

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
    path::PathBuf,
};

use serde::Deserialize;

use crate::{
    Error, ListQuery, Result, Runtime, SessionPage, SessionStatus, SessionSummary,
    cli::{terminal, wording},
};

/// How many sessions that need the user are looked for, of each sort.
const NEEDING: usize = 200;

#[derive(clap::Args, Default)]
pub(super) struct Args {
    /// Only this agent's
    #[arg(short, long, value_name = "ID")]
    agent: Option<String>,
    /// Only those that stand so
    #[arg(long, value_parser = ["active", "busy", "idle", "failed", "closed"])]
    status: Option<String>,
    /// Only those that need a decision
    #[arg(long)]
    waiting: bool,
    /// Only those whose last turn did, or did not, do its job
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    success: Option<bool>,
    /// Only those with changes that were neither applied nor discarded
    #[arg(long)]
    unapplied: bool,
    /// Only those that work in this folder, or inside it
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Only those with this text in their title
    #[arg(short, long, value_name = "TEXT")]
    query: Option<String>,
    /// Whether to list the sessions that others started [default: not on a terminal, unless a filter is given]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    children: Option<bool>,
    /// How many, up to 1000 [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Where the page before ended
    #[arg(long)]
    cursor: Option<String>,
}

impl Args {
    fn into_query(self) -> Result<ListQuery> {
        let mut query = ListQuery::default();
        let status = self.status.map(|word| SessionStatus::deserialize(serde_json::Value::from(word)));
        query.status = status.transpose().map_err(|error| Error::invalid(format!("--status: {error}")))?;
        let cwd = self.cwd.map(std::path::absolute).transpose();
        query.cwd = cwd.map_err(|error| Error::invalid(format!("--cwd: {error}")))?;
        (query.agent_id, query.query, query.limit, query.cursor) = (self.agent, self.query, self.limit, self.cursor);
        (query.waiting, query.success) = (self.waiting.then_some(true), self.success);
        (query.unapplied, query.children) = (self.unapplied, self.children);
        Ok(query)
    }

    /// Whether it asks for something that a child may be and its parent not.
    fn searches(&self) -> bool {
        let texts = [&self.agent, &self.status, &self.query];
        self.unapplied || self.success.is_some() || self.cwd.is_some() || texts.iter().any(|text| text.is_some())
    }
}

pub(super) async fn run(runtime: &Runtime, args: Args, json: bool) -> Result<()> {
    let (is_for_person, searches) = (!json && io::stdout().is_terminal(), args.searches() || args.waiting);
    let folds = is_for_person && !args.searches();
    let mut query = args.into_query()?;
    query.children = query.children.or(folds.then_some(false));
    let page = if is_for_person { overview(runtime, query).await? } else { runtime.list(query).await? };
    if json {
        return terminal::json(&page);
    }
    if page.sessions.is_empty() {
        terminal::note(if searches {
            "there are no such sessions"
        } else {
            "there are no sessions; `callboard run` starts one"
        });
        return Ok(());
    }
    let head = ["SESSION", "AGENT", "STATUS", "ACTIVE", "TITLE"];
    let row = |session: &SessionSummary, status: String| {
        let (id, active) = (session.session_id.to_string(), wording::ago(session.last_activity_at));
        [id, session.agent_id.clone(), status, active, session.title.clone()]
    };
    if is_for_person {
        let rows = page.sessions.iter().map(|session| {
            let [id, agent, status, active, title] = row(session, wording::standing(session));
            let folder = session.cwd.as_ref().and_then(|cwd| cwd.file_name()).unwrap_or_default().display().to_string();
            let cost = session.cost_usd.map(|usd| format!("${usd:.2}")).unwrap_or_default();
            // The end of an id stands for it, and leaves room for the title.
            [id.rsplit('-').next().unwrap_or_default().to_owned(), agent, status, active, folder, cost, title]
        });
        terminal::table(["SESSION", "AGENT", "STATUS", "ACTIVE", "FOLDER", "COST", "TITLE"], rows)?;
    } else {
        // Scripts read these columns.
        terminal::table(head, page.sessions.iter().map(|session| row(session, session.status.to_string())))?;
    }
    page.next_cursor.inspect(|cursor| terminal::note(format!("there are more: add --cursor {cursor}")));
    Ok(())
}

/// A page for a person. Sessions that wait for a decision come first, however old they are, and then those of the page
/// that have changes to review or did not do their job. A folded child's changes count as its parent's.
pub(in crate::cli) async fn overview(runtime: &Runtime, query: ListQuery) -> Result<SessionPage> {
    let mut page = runtime.list(query.clone()).await?;
    if query.cursor.is_none() && query.waiting.is_none() {
        let mut waiting = query.clone().with_limit(NEEDING);
        waiting.waiting = Some(true);
        page.sessions.extend(runtime.list(waiting).await?.sessions);
        let mut seen = HashSet::new();
        page.sessions.retain(|session| seen.insert(session.session_id.clone()));
    }
    if query.children == Some(false) {
        let mut unapplied = ListQuery::default().with_limit(NEEDING);
        unapplied.unapplied = true;
        let changed = runtime.list(unapplied).await?.sessions;
        let parents: HashSet<_> = changed.into_iter().filter_map(|child| child.parent_session_id).collect();
        page.sessions.iter_mut().for_each(|session| session.unapplied |= parents.contains(&session.session_id));
    }
    page.sessions.sort_by_key(urgency);
    Ok(page)
}

fn urgency(session: &SessionSummary) -> u8 {
    let was_cancelled = session.stop_reason == Some(crate::StopReason::Cancelled);
    match session.success {
        _ if session.waiting => 0,
        Some(_) if session.unapplied => 1,
        Some(false) if !was_cancelled => 2,
        _ => 3,
    }
}
