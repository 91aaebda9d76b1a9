//! Listing sessions.

use std::sync::Arc;

use super::{Kernel, SessionPage, SessionSummary, page::bad_cursor};
use crate::{
    Error, ListQuery, Result, SessionId,
    kernel::{
        core::Core,
        store::{Filter, Session},
    },
};

const LIST_DEFAULT: usize = 20;
const LIST_MAX: usize = 1000;
/// More than any title or path is long.
const MAX_FILTER_BYTES: usize = 8 << 10;

impl Kernel {
    /// The sessions that `query` asks for and that have `label`, if there is one.
    pub async fn list(&self, query: ListQuery, label: Option<&'static str>) -> Result<SessionPage> {
        let limit = query.limit.unwrap_or(LIST_DEFAULT).min(LIST_MAX);
        if limit == 0 {
            return Err(Error::invalid("limit is 0; it must be at least 1"));
        }
        let lengths = [query.query.as_ref().map(String::len), query.cwd.as_ref().map(|cwd| cwd.as_os_str().len())];
        if lengths.into_iter().flatten().any(|bytes| bytes > MAX_FILTER_BYTES) {
            return Err(Error::too_large(format!("query or cwd is over {MAX_FILTER_BYTES} bytes; give less")));
        }
        let parse = |cursor: String| {
            let place = cursor.split_once(':').and_then(|(at, id)| Some((at.parse().ok()?, id.into())));
            place.ok_or_else(bad_cursor)
        };
        let folder = match query.cwd {
            // Sessions outlast their folders, so one that cannot be resolved is taken as it is written.
            Some(cwd) => Some(self.core().access(&self.caller).folder(cwd.clone()).await.unwrap_or(cwd)),
            None => None,
        };
        let filter = Filter {
            agent_id: query.agent_id,
            principal: self.caller.only().map(str::to_owned),
            before: query.cursor.map(parse).transpose()?,
            status: query.status,
            waiting: query.waiting,
            success: query.success,
            no_children: query.children == Some(false),
            label,
            folder: folder.map(|folder| folder.components().collect()),
            title: query.query.map(|text| text.trim().to_owned()),
            id_end: query.id_end,
            limit: limit + 1,
        };
        let mut sessions = self.read(|core| async move { core.list(filter).await }).await?;
        let more = sessions.len() > limit;
        sessions.truncate(limit);
        let last = sessions.last().filter(|_| more);
        let next_cursor = last.map(|last| format!("{}:{}", last.last_activity_at, last.session_id));
        Ok(SessionPage { sessions, next_cursor })
    }

    /// The sessions that `parent` started, oldest first.
    pub async fn children(&self, parent: &SessionId) -> Result<Vec<SessionSummary>> {
        let (parent, caller) = (parent.clone(), self.caller.clone());
        let reading = |core: Arc<Core>| async move {
            core.visible(&parent, &caller).await?;
            let mut children = core.store.children(&parent).await?;
            // Anybody can name a parent in a session's metadata.
            children.retain(|child| caller.sees(&child.info));
            children.sort_by_cached_key(|child| (child.info.created_at, child.info.id.clone()));
            let mut summaries = Vec::new();
            for child in children {
                summaries.push(core.summary(child).await?);
            }
            Ok(summaries)
        };
        self.read(reading).await
    }
}

impl Core {
    async fn list(&self, mut filter: Filter) -> Result<Vec<SessionSummary>> {
        let (wanted, mut found) = (filter.limit, Vec::new());
        // One round is enough, unless the store holds sessions that an older process wrote and did not index.
        while found.len() < wanted {
            let candidates = self.store.list(&filter).await?;
            let last = candidates.last().filter(|_| candidates.len() == filter.limit);
            let rest = last.map(|last| (last.state.last_activity_at, last.info.id.clone()));
            for session in candidates.into_iter().filter(|session| filter.admits(session)).take(wanted - found.len()) {
                found.push(self.summary(session).await?);
            }
            if rest.is_none() {
                break;
            }
            (filter.before, filter.limit) = (rest, LIST_MAX);
        }
        Ok(found)
    }

    /// A session with how its last turn ended, which older processes kept only with that turn.
    pub(super) async fn summary(&self, mut session: Session) -> Result<SessionSummary> {
        let Session { info, state } = &mut session;
        if let Some(latest) = state.latest.as_ref().filter(|_| state.last.is_none() && state.open.is_empty())
            && let Some(outcome) = self.store.finished_turn(&info.id, latest).await?.and_then(|turn| turn.outcome)
        {
            let state = Arc::make_mut(state);
            (state.last, state.cost_usd) = (Some((&*outcome).into()), outcome.cost_usd.filter(|_| info.single_turn));
        }
        Ok(session.into())
    }
}
