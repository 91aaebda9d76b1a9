//! Copying sessions into PostgreSQL. The source is only read, and a second run adds only what is new.

use std::collections::HashSet;

use callboard_actors::{
    NodeId,
    store::{Filter, Holder, Session, Store},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::PostgresStore;
use crate::{Reason, Result, SessionId};

/// Sessions listed at a time.
const PAGE: usize = 200;
/// Sessions copied at once, so that their commits share a sync.
const AT_ONCE: usize = 8;

/// What a copy did.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    /// Sessions that were new to the database, or had grown.
    pub copied: u64,
    /// Sessions of which the database already had everything.
    pub present: u64,
    /// Left out, because a living process has a turn in them.
    pub busy: Vec<SessionId>,
    /// Left out, because both stores have gone on with them since an earlier copy.
    pub diverged: Vec<SessionId>,
    /// Whether the source was written to meanwhile, so that something may have been missed.
    pub source_changed: bool,
}

enum Fate {
    Copied,
    Present,
    Busy(SessionId),
    Diverged(SessionId),
}

pub(crate) async fn copy(source: &dyn Store, target: &PostgresStore) -> Result<Report> {
    let newest = async || source.list(&Filter { limit: 1, ..Filter::default() }).await;
    if target.is_format_1() {
        return Err(Reason::MixedVersions.error("an older Callboard is running on that database; upgrade it first"));
    }
    let (at_start, mut report) = (newest().await?, Report::default());
    let unattended = source.unattended().await?.into_iter();
    let unattended: HashSet<_> = unattended.map(|turn| (turn.session, turn.holder)).collect();
    let mut filter = Filter { limit: PAGE, ..Filter::default() };
    loop {
        let page = source.list(&filter).await?;
        let Some(last) = page.last() else { break };
        filter.before = Some((last.state.last_activity_at, last.info.id.clone()));
        let copies = stream::iter(&page).map(async |session| {
            let id = &session.info.id;
            let is_dead = |node: &NodeId| unattended.contains(&(id.clone(), Holder::Node(node.clone())));
            if session
                .state
                .open
                .iter()
                .any(|turn| !turn.parked && turn.holder.as_ref().is_some_and(|node| !is_dead(node)))
            {
                return Ok(Fate::Busy(id.clone()));
            }
            copy_session(source, target, session).await
        });
        for fate in copies.buffered(AT_ONCE).try_collect::<Vec<_>>().await? {
            match fate {
                Fate::Copied => report.copied += 1,
                Fate::Present => report.present += 1,
                Fate::Busy(id) => report.busy.push(id),
                Fate::Diverged(id) => report.diverged.push(id),
            }
        }
    }
    Ok(Report { source_changed: newest().await? != at_start, ..report })
}

async fn copy_session(source: &dyn Store, target: &PostgresStore, session: &Session) -> Result<Fate> {
    let id = &session.info.id;
    let earlier = target.session(id).await?;
    if let Some(earlier) = &earlier {
        // An entry names its turn and its time, so journals that share one share all before it.
        let same_start = match earlier.state.seq.min(session.state.seq).checked_sub(1) {
            Some(after) => source.journal(id, after, 1).await? == target.journal(id, after, 1).await?,
            None => true,
        };
        if !same_start || earlier.info != session.info {
            return Ok(Fate::Diverged(id.clone()));
        }
        if earlier.state.seq >= session.state.seq {
            return Ok(Fate::Present);
        }
    }
    target.import(source, session, earlier.as_ref()).await.map(|()| Fate::Copied)
}
