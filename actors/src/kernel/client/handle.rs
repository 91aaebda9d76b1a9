//! Waiting for a turn: on its [`Live`] state while this process holds it, and otherwise on the store.

use std::{sync::Arc, time::Duration};

use futures::{Stream, TryStreamExt, future::ready};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Kernel, TurnView, page::Window, question};
use crate::{
    Entry, Error, Event, Outcome, PermissionId, Result, SessionId, SessionInfo, StopReason, TurnId,
    kernel::{
        store::{Command, TurnRecord},
        turn::{Live, LiveState},
    },
    now_ms,
};

/// The wait that `next` suggests when the configured one is to wait for the end.
const SUGGESTED_WAIT_MS: u64 = 45_000;
/// The least wait between two looks at a timeout. The store's clock decides, and may be behind this machine's.
const EXPIRY_RETRY: Duration = Duration::from_millis(250);
/// A field this short is kept however small the pages are.
pub(super) const MIN_FIELD_CHARS: usize = 2000;

/// An accepted turn. Dropping the handle does not stop the turn.
#[derive(Clone)]
pub struct TurnHandle {
    pub(super) kernel: Kernel,
    pub(super) session: Arc<SessionInfo>,
    pub(super) id: TurnId,
    /// Set for the call that started the turn.
    pub(super) live: Option<Arc<Live>>,
    pub(super) outlives_call: bool,
}

impl std::fmt::Debug for TurnHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TurnHandle").field("session", &self.session.id).field("id", &self.id).finish()
    }
}

impl TurnHandle {
    /// Its session.
    pub fn session_id(&self) -> &SessionId {
        &self.session.id
    }

    /// Its id.
    pub fn request_id(&self) -> &TurnId {
        &self.id
    }

    /// Whether the call that gave this handle began a background turn, or steered another call's. Either goes on when
    /// that caller goes away.
    #[doc(hidden)]
    pub fn outlives_call(&self) -> bool {
        self.outlives_call
    }

    /// Waits until the turn ends or needs a decision, or for `limit` if that comes first.
    ///
    /// A failed turn is `Ok` here, with its `failure` set; see [`TurnView::into_result`].
    pub async fn wait(&self, limit: Option<Duration>) -> Result<TurnView> {
        self.watch(limit, 0, |record| record.permission.is_some()).await
    }

    /// As [`TurnHandle::wait`], for a caller that already knows of the question `known`.
    pub async fn wait_past(&self, known: &PermissionId, limit: Option<Duration>) -> Result<TurnView> {
        self.watch(limit, 0, |record| record.permission.as_ref().is_some_and(|asked| asked.permission_id != *known))
            .await
    }

    /// Waits for the end, through any questions, and gives the turn or its error.
    pub async fn finished(&self) -> Result<TurnView> {
        let turn = self.watch(None, 0, |_| false).await?;
        if turn.done { turn.into_result() } else { Err(Error::shutting_down().at(&self.session.id, Some(&self.id))) }
    }

    /// Waits until this process has an outcome that the store did not take, which no journal will show. That may be never.
    #[doc(hidden)]
    pub async fn is_unsaved(&self) {
        match self.held() {
            Some(live) => live.until(|state| state.unsaved.then_some(())).await,
            None => std::future::pending().await,
        }
    }

    /// Stops the turn. Returns false if it had ended.
    pub async fn cancel(&self) -> Result<bool> {
        self.kernel.cancel(&self.session.id, Some(&self.id)).await
    }

    /// The turn's journal entries, from its prompt to its `Finished` entry, as they are committed.
    pub fn events(&self) -> impl Stream<Item = Result<Entry>> + Send + Unpin + use<> {
        let (turn, id) = (self.clone(), self.id.clone());
        let entries = futures::stream::once(async move {
            let start = turn.record().await?.accepted_seq - 1;
            turn.kernel.follow(&turn.session.id, start).await
        });
        let own = entries.try_flatten().try_filter(move |entry| ready(entry.request_id.as_ref() == Some(&id)));
        Box::pin(futures::stream::try_unfold(Some((Box::pin(own), self.clone())), |rest| async {
            let Some((mut rest, turn)) = rest else { return Ok(None) };
            let Some(entry) = rest.try_next().await? else { return Ok(None) };
            if matches!(entry.event, Event::Finished(_) | Event::PermissionAsked(_)) {
                turn.catch_up().await?;
            }
            let more = !matches!(entry.event, Event::Finished(_));
            Ok(Some((entry, more.then_some((rest, turn)))))
        }))
    }

    /// A commit can be read before its writer hears of it. This waits for that, so that a view of the turn is never
    /// older than an entry that the caller has seen.
    async fn catch_up(&self) -> Result<()> {
        let Some(live) = self.held() else { return Ok(()) };
        let stored = self.record().await?;
        let behind = |record: &TurnRecord| {
            record.outcome.is_none()
                && (stored.outcome.is_some() || (record.epoch == stored.epoch && record.written < stored.written))
        };
        live.until(|state| (state.detached || !behind(&state.record)).then_some(())).await;
        Ok(())
    }

    fn held(&self) -> Option<Arc<Live>> {
        let current = || self.kernel.core().live.get(&self.id).map(|live| live.clone());
        // A turn that was parked comes back as another `Live`.
        let own = self.live.clone().filter(|live| {
            let state = live.state();
            !state.detached || state.record.outcome.is_some()
        });
        let unsaved = || self.kernel.core().unsaved.find(&self.session.id, Some(&self.id));
        own.or_else(|| current().filter(|live| live.session.id == self.session.id)).or_else(unsaved)
    }

    pub(crate) fn runs_here(&self) -> bool {
        self.live.is_some()
    }

    async fn record(&self) -> Result<TurnRecord> {
        let stored = self.kernel.core().stored_turn(&self.session.id, &self.id).await?;
        stored.ok_or_else(|| Error::turn_not_found(&self.session.id, &self.id))
    }

    /// Waits for the end, the deadline or `enough`, and shows the text `from` an offset.
    pub(super) async fn watch(
        &self,
        limit: Option<Duration>,
        from: u64,
        enough: impl Fn(&TurnRecord) -> bool,
    ) -> Result<TurnView> {
        let view = self.watch_whole(limit, from, enough).await?;
        Ok(self.window(from).max_chars.into_iter().fold(view, |view, max| question::abridge(fit(view, from, max), max)))
    }

    pub(super) fn window(&self, from: u64) -> Window {
        Window { from, max_chars: self.kernel.limits().max_result_chars.filter(|_| self.kernel.caller.paged) }
    }

    /// As [`TurnHandle::watch`], with nothing but the text cut to a page.
    pub(super) async fn watch_whole(
        &self,
        limit: Option<Duration>,
        from: u64,
        enough: impl Fn(&TurnRecord) -> bool,
    ) -> Result<TurnView> {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let ready = |record: &TurnRecord| record.outcome.is_some() || enough(record);
        let (core, limits) = (self.kernel.core(), self.kernel.limits());
        let window = self.window(from);
        let wait_ms = limits.default_wait_ms.filter(|ms| *ms > 0).unwrap_or(SUGGESTED_WAIT_MS);
        let own = self.live.is_some() || limit == Some(Duration::ZERO);
        let _permit = if own { None } else { Some(self.kernel.admit(&core.admission.watches)?) };

        if let Some(live) = self.held() {
            // An interruption that cannot be recorded is no answer, but nobody should wait for it.
            let is_stuck = |state: &LiveState| {
                state.sealed && state.fault.is_some() && state.draft.stop_reason == StopReason::Interrupted
            };
            let is_over =
                |state: &LiveState| ready(&state.record) || state.detached || state.unsaved || is_stuck(state);
            before(deadline, live.until(|state| is_over(state).then_some(()))).await;
            let state = live.state();
            if state.unsaved && state.record.outcome.is_none() {
                let page = window.cut(0, &state.text, state.text.len() as u64)?;
                return Ok(TurnView::unsaved(&self.session, &state.record, state.draft.clone(), page));
            }
            if state.record.outcome.is_some() || !state.detached {
                if let Some(fault) = state.fault.clone().filter(|_| is_stuck(&state)) {
                    return Err(fault.at(&self.session.id, Some(&self.id)));
                }
                let page = window.cut(0, &state.text, state.text.len() as u64)?;
                return Ok(TurnView::new(&self.session, &state.record, Some(&state.draft), page, wait_ms));
            }
        }

        let mut bell = core.listen(&self.session.id);
        let mut record = self.record().await?;
        while !ready(&record) {
            // A holder that is frozen never sees the timeout, so whoever waits for the turn does.
            let left =
                record.expires_at().map_or(Duration::MAX, |at| Duration::from_millis(at.saturating_sub(now_ms())));
            if left.is_zero() && core.write(&self.session.id, Command::Expire).await.is_ok_and(|done| done.changed) {
                record = self.record().await?;
                continue;
            }
            let news = core.halted.run_until_cancelled(timeout(left.max(EXPIRY_RETRY), bell.rung()));
            if before(deadline, news).await.flatten().is_none() {
                break;
            }
            record = self.record().await?;
        }
        let (base, text) = match window.bytes(record.text_len) {
            bytes if bytes.is_empty() => (from.min(record.text_len), String::new()),
            bytes => core.store.text(&self.session.id, &self.id, bytes).await?,
        };
        let draft = self.held().map(|live| live.state().draft.clone());
        let draft = draft.as_ref().or(record.spent.as_deref());
        let view = TurnView::new(&self.session, &record, draft, window.cut(base, &text, record.text_len)?, wait_ms);
        let is_unheld = record.outcome.is_none() && record.holder.is_none();
        Ok(TurnView { waits_for: is_unheld.then(|| core.obstacle(&self.session, &record)).flatten(), ..view })
    }
}

async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        // A timer rounds up to the next millisecond, and a session that keeps changing would outrun it.
        Some(deadline) if deadline <= Instant::now() => None,
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

/// Keeps the other fields from undoing the paging: each goes on the first page only, and only if it fits in one.
fn fit(mut view: TurnView, from: u64, max: usize) -> TurnView {
    let Outcome { output, extra, warnings, .. } = &mut view.outcome;
    let mut keep = |name: &str, value: &Value| {
        let fits = from == 0 && value.to_string().chars().count() <= max.max(MIN_FIELD_CHARS);
        if !fits && from == 0 {
            warnings.push(format!("{name} is longer than a page and was left out; the pages of text hold the answer"));
        }
        fits
    };
    output.take_if(|output| !keep("output", output));
    extra.retain(|name, value| keep(name, value));
    view
}
