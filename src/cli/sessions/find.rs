//! The session that a person means.

use crate::{Error, ListQuery, Reason, Result, Runtime, SessionId, StatusQuery};

/// The shortest end of an id that may stand for it. Ids start with their time, so it is their ends that differ.
const SHORTEST_END: usize = 4;

/// The session that `name` stands for: its id, the end of its id, or `last`.
pub(in crate::cli) async fn find(runtime: &Runtime, name: &str) -> Result<SessionId> {
    let name = name.trim().to_lowercase();
    match runtime.session(&name.as_str().into()).await {
        Err(error) if error.is(Reason::SessionNotFound) => {}
        found => return found.map(|info| info.id.clone()),
    }
    let mut query = ListQuery::default().with_limit(if name == "last" { 1 } else { usize::MAX });
    query.id_end = Some(name.clone()).filter(|name| name != "last");
    let matches = if name.len() >= SHORTEST_END { runtime.list(query).await?.sessions } else { Vec::new() };
    match matches.as_slice() {
        [only] => Ok(only.session_id.clone()),
        [] => {
            let message = format!("there is no session {name:?}; `callboard sessions list` shows those there are");
            Err(Reason::SessionNotFound.error(message))
        }
        many => Err(Error::invalid(format!("the ids of {} sessions end in {name:?}; give more of it", many.len()))),
    }
}

/// As [`find`], where `last` is the job that the person started, and not one of its steps or targets.
pub(super) async fn find_job(runtime: &Runtime, name: &str) -> Result<SessionId> {
    let mut query = ListQuery::default().with_limit(1);
    query.children = Some(false);
    let last = if name.trim().eq_ignore_ascii_case("last") { runtime.list(query).await?.sessions.pop() } else { None };
    match last {
        Some(job) => Ok(job.session_id),
        None => find(runtime, name).await,
    }
}

/// As [`find_job`], where a fan-out stands for its best result, and a copy may have outlived its session.
pub(in crate::cli) async fn find_work(runtime: &Runtime, name: &str) -> Result<SessionId> {
    let id = match find_job(runtime, name).await {
        Err(error) if error.is(Reason::SessionNotFound) && uuid::Uuid::try_parse(name).is_ok() => {
            return Ok(name.into());
        }
        found => found?,
    };
    let turn = runtime.status(&id, StatusQuery::default()).await?.turn;
    let best = turn.and_then(|turn| {
        let best = usize::try_from(turn.extra.get("best")?.as_u64()?).ok()?;
        turn.extra.get("sessionIds")?[best].as_str().map(SessionId::from)
    });
    Ok(best.unwrap_or(id))
}
