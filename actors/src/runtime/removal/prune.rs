//! Removing the oldest sessions that nobody needs. A family goes or stays as one.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};

use super::{Runtime, delete, has_unapplied};
use crate::{
    Prune, Pruned, Reason, Result, SessionId,
    kernel::store::{Reclaim, Session},
    millis, now_ms,
    workspace::UNAPPLIED,
};

const PAGE: usize = 64;
/// Families that are removed side by side, so that they share a commit. Turns wait behind no more than these.
const AT_ONCE: usize = 16;

pub(in crate::runtime) async fn prune(runtime: &Runtime, Prune { older_than, dry_run }: Prune) -> Result<Pruned> {
    let mut pass = Pass::new(runtime, older_than, dry_run);
    let swept = pass.sweep(None).await;
    let mut pruned = pass.pruned;
    if !dry_run {
        // Also after a failure, and with nothing removed: an earlier removal may have ended before this step.
        pruned.warnings.extend(runtime.kernel.reclaim(Reclaim::Asked).await?);
        runtime.kernel.fold_usage().await?;
    }
    swept.map(|()| pruned)
}

/// One walk through the store, from its oldest session on.
pub(super) struct Pass<'a> {
    runtime: &'a Runtime,
    /// Sessions that were active at this time or later stay.
    before: u64,
    pub pruned: Pruned,
    /// What a dry run has pretended to remove.
    gone: HashSet<SessionId>,
}

enum Fate {
    Removed {
        family: Vec<SessionId>,
        bytes: u64,
    },
    Kept,
    /// It stays for a follow-up, which this pass may yet remove.
    Followed(Box<Session>),
    /// It is another caller's, or goes with its parent.
    Skipped,
    /// It was used or removed after it had been listed.
    Overtaken,
}

/// By how many bytes the store is past the most that it may hold.
#[derive(Clone, Copy)]
pub(super) struct Over {
    most: u64,
    pub by: u64,
}

impl Over {
    pub async fn measure(runtime: &Runtime, most: u64) -> Result<Self> {
        Ok(Self { most, by: runtime.kernel.stored_bytes().await?.saturating_sub(most) })
    }
}

impl<'a> Pass<'a> {
    pub fn new(runtime: &'a Runtime, age: Duration, dry_run: bool) -> Self {
        let before = (now_ms() + 1).saturating_sub(millis(age));
        Self { runtime, before, pruned: Pruned { dry_run, ..Pruned::default() }, gone: HashSet::new() }
    }

    /// Removes all that it may, or only until the store is no longer so far `over` its size.
    pub async fn sweep(&mut self, mut over: Option<Over>) -> Result<()> {
        let is_done = |over: &Option<Over>| over.is_some_and(|over| over.by == 0);
        let (mut after, mut followed) = ((0, SessionId::from("")), Vec::new());
        // Nobody knows how much a family frees until it has gone.
        let at_once = if over.is_some() { 1 } else { PAGE };
        loop {
            let page = self.runtime.kernel.oldest(&after, self.before, PAGE).await?;
            let Some(last) = page.last() else { break };
            after = (last.state.last_activity_at, last.info.id.clone());
            for some in page.chunks(at_once) {
                let judging: Vec<_> = some.iter().map(|session| self.judge(session.clone())).collect();
                for fate in stream::iter(judging).buffered(AT_ONCE).try_collect::<Vec<_>>().await? {
                    followed.extend(self.note(fate, &mut over).await?);
                }
                if is_done(&over) {
                    return Ok(());
                }
            }
        }
        // A follow-up is younger than its source, so in this order each goes before its source is judged.
        while let Some(source) = followed.pop().filter(|_| !is_done(&over)) {
            let fate = self.judge(*source).await?;
            self.pruned.kept += u64::from(self.note(fate, &mut over).await?.is_some());
        }
        Ok(())
    }

    /// Gives back a session that is to be judged again.
    async fn note(&mut self, fate: Fate, over: &mut Option<Over>) -> Result<Option<Box<Session>>> {
        match (&fate, over) {
            // Other processes remove the same sessions, and what they free counts too.
            (Fate::Removed { bytes: 0, .. } | Fate::Overtaken, Some(over)) => {
                over.by = over.by.min(Over::measure(self.runtime, over.most).await?.by);
            }
            (Fate::Removed { bytes, .. }, Some(over)) => over.by = over.by.saturating_sub(*bytes),
            _ => {}
        }
        match fate {
            Fate::Removed { family, .. } => {
                self.gone.extend(family.iter().filter(|_| self.pruned.dry_run).cloned());
                self.pruned.removed.extend(family);
            }
            Fate::Kept => self.pruned.kept += 1,
            Fate::Followed(session) => return Ok(Some(session)),
            Fate::Skipped | Fate::Overtaken => {}
        }
        Ok(None)
    }

    async fn judge(&self, root: Session) -> Result<Fate> {
        let kernel = &self.runtime.kernel;
        if !kernel.caller().sees(&root.info) || kernel.has_parent(&root).await? {
            return Ok(Fate::Skipped);
        }
        // In this order, a child that has just gone with its parent is not counted twice.
        if !self.is_there(&root.info.id).await? {
            return Ok(Fate::Overtaken);
        }
        let mut family = kernel.family(root).await?;
        for member in &family {
            if self.is_needed(member).await {
                return Ok(Fate::Kept);
            }
        }
        let ids: Vec<_> = family.iter().map(|member| member.info.id.clone()).collect();
        let followers: Vec<_> = family.iter().flat_map(|member| member.state.followers.clone()).collect();
        for follower in followers {
            if !ids.contains(&follower) && self.is_there(&follower).await? {
                return Ok(Fate::Followed(Box::new(family.swap_remove(0))));
            }
        }
        if self.pruned.dry_run {
            return Ok(Fate::Removed { family: ids, bytes: 0 });
        }
        // Its children are tasks that have ended. So once it is closed, no prompt can be accepted and then lost.
        if !kernel.retire(&family[0]).await? {
            return Ok(Fate::Overtaken);
        }
        match delete(self.runtime, &family).await {
            Ok(bytes) => Ok(Fate::Removed { family: ids, bytes }),
            Err(error) if error.is(Reason::Conflict) || error.is(Reason::SessionBusy) => Ok(Fate::Kept),
            Err(error) => Err(error),
        }
    }

    async fn is_there(&self, id: &SessionId) -> Result<bool> {
        Ok(!self.gone.contains(id) && self.runtime.kernel.exists(id).await?)
    }

    async fn is_needed(&self, session: &Session) -> bool {
        let Session { info, state } = session;
        // Only its own machine can tell what is in a copy, and remove it.
        let has_far_copy = !info.workspace.is_shared() && !state.closed && !self.runtime.kernel.is_near(session);
        state.last_activity_at >= self.before
            || !state.open.is_empty()
            || state.labels.iter().any(|label| label == UNAPPLIED)
            || has_far_copy
            || session.lacks().is_some()
            // A person may have edited the copy since its last turn. One that cannot be read may hold anything.
            || has_unapplied(self.runtime, session).await.unwrap_or(true)
    }
}
