//! A session's journal as server-sent events.
//!
//! All streams of one session share a feed: one task that follows the journal and keeps its newest entries, already
//! encoded. A stream is only a position. It takes from the feed while it keeps up, and reads the store when it has
//! fallen behind, so one that is never read holds a single chunk and delays nobody.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Extension,
    body::{Body, Bytes},
    extract::State,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use dashmap::DashMap;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::{App, api, refusal::Refusal};
use crate::{Caller, Entry, Error, Result, SessionId, SessionStatus, StatusQuery, wire::http::header};

/// What a feed keeps, besides its newest entry.
const TAIL_BYTES: usize = 256 << 10;
/// What a stream takes at a time, besides the entry that crosses the line.
const CHUNK_BYTES: usize = 32 << 10;
/// Entries that a stream reads from the store at a time.
const BATCH: usize = 32;
/// Streams that may be at work at once. The rest wait outside the scheduler's queue, where turns need not pass them.
const LANES: usize = 2;
/// How long entries gather for each stream of their session, and at most. Waking a stream costs a write to its socket,
/// so this keeps a crowded session's streams to a small share of a core, whatever its rate of entries.
const GATHER: (Duration, Duration) = (Duration::from_micros(100), Duration::from_millis(100));
/// The longest silence. It keeps proxies from closing the stream, and finds clients that have gone.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub(super) struct Streams {
    feeds: DashMap<SessionId, watch::Sender<Tail>>,
    room: Arc<Semaphore>,
    max: usize,
    lanes: Semaphore,
    closing: CancellationToken,
}

/// The newest entries of a journal.
#[derive(Default)]
struct Tail {
    /// The number of the last one.
    head: u64,
    frames: VecDeque<Bytes>,
    bytes: usize,
    fault: Option<Error>,
    /// Held by the one stream of the session that reads the store, so that a crowd of them cannot fill its queue.
    reading: Arc<Mutex<()>>,
}

impl Tail {
    fn push(&mut self, seq: u64, frame: Bytes) {
        while self.bytes > TAIL_BYTES {
            self.bytes -= self.frames.pop_front().map_or(self.bytes, |oldest| oldest.len());
        }
        (self.head, self.bytes) = (seq, self.bytes + frame.len());
        self.frames.push_back(frame);
    }

    /// What follows the entry `seq`, if it is still here.
    fn after(&self, seq: u64) -> Option<Vec<Bytes>> {
        let behind = usize::try_from(self.head.checked_sub(seq)?).ok()?;
        Some(chunk(self.frames.range(self.frames.len().checked_sub(behind)?..).cloned()))
    }
}

fn chunk(frames: impl Iterator<Item = Bytes>) -> Vec<Bytes> {
    let mut taken = 0;
    let fits = |frame: &Bytes| {
        taken += frame.len();
        taken - frame.len() < CHUNK_BYTES
    };
    frames.take_while(fits).collect()
}

/// Compact JSON has no line breaks, so it is one `data` line.
fn frame(entry: &Entry) -> Bytes {
    format!("id: {}\ndata: {}\n\n", entry.seq, serde_json::to_string(entry).unwrap_or_default()).into()
}

impl Streams {
    pub fn new(max: usize, closing: CancellationToken) -> Self {
        Self { feeds: DashMap::new(), room: Arc::new(Semaphore::new(max)), max, lanes: Semaphore::new(LANES), closing }
    }

    pub fn open(&self) -> usize {
        self.max - self.room.available_permits()
    }

    /// `work` cannot await, so a lane is never held while the store answers, which would stall every other stream.
    async fn in_lane<T>(&self, work: impl FnOnce() -> T) -> T {
        let _lane = self.lanes.acquire().await;
        tokio::task::yield_now().await;
        work()
    }

    fn admit(&self) -> Result<OwnedSemaphorePermit> {
        self.room.clone().try_acquire_owned().map_err(|_| {
            Error::overloaded(format!("{} event streams are open (http.maxEventStreams); close one", self.max))
        })
    }
}

/// Joins the session's feed, or starts it after the entry `head`.
fn subscribe(app: &Arc<App>, session: &SessionId, head: u64) -> watch::Receiver<Tail> {
    let start = || {
        let tail = watch::Sender::new(Tail { head, ..Tail::default() });
        tokio::spawn(feed(app.clone(), session.clone(), tail.clone()));
        tail
    };
    app.streams.feeds.entry(session.clone()).or_insert_with(start).subscribe()
}

/// Runs until the journal ends or the last stream leaves.
async fn feed(app: Arc<App>, session: SessionId, tail: watch::Sender<Tail>) {
    let (feeds, head) = (&app.streams.feeds, tail.borrow().head);
    let grown = Notify::new();
    let following = async {
        let mut entries = app.runtime.follow(&session, head).await?;
        while let Some(entry) = entries.try_next().await? {
            let frame = frame(&entry);
            tail.send_if_modified(|tail| {
                tail.push(entry.seq, frame);
                false
            });
            grown.notify_one();
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    };
    let waking = async {
        loop {
            grown.notified().await;
            let pause = GATHER.0.saturating_mul(tail.receiver_count() as u32).min(GATHER.1);
            // A timer rounds up to a millisecond.
            if pause.as_millis() > 0 {
                tokio::time::sleep(pause).await;
            }
            tail.send_modify(|_| {});
        }
    };
    // Streams join under the map's lock, so this cannot take the feed from under one.
    let deserted = async {
        while feeds.remove_if(&session, |_, tail| tail.is_closed()).is_none() {
            tail.closed().await;
        }
    };
    tokio::select! {
        ended = following => {
            feeds.remove(&session);
            tail.send_modify(|tail| tail.fault = Result::err(ended));
        }
        () = deserted => {}
        () = waking => {}
    }
}

struct Reader {
    app: Arc<App>,
    session: SessionId,
    /// The last entry sent.
    seq: u64,
    tail: watch::Receiver<Tail>,
    _permit: OwnedSemaphorePermit,
}

impl Reader {
    /// The next frames, or `None` at the end.
    async fn next(&mut self) -> Result<Option<Vec<Bytes>>> {
        let more = async { self.tail.wait_for(|tail| tail.head > self.seq).await.is_ok() };
        match tokio::time::timeout(HEARTBEAT, more).await {
            Ok(true) => {}
            Ok(false) => return self.tail.borrow().fault.clone().map_or(Ok(None), Err),
            Err(_) => return Ok(Some(vec![comment()])),
        }
        let kept = self.app.streams.in_lane(|| self.tail.borrow().after(self.seq)).await;
        let frames = match kept {
            Some(frames) => frames,
            None => self.catch_up().await?,
        };
        self.seq += frames.len() as u64;
        Ok(Some(frames).filter(|frames| !frames.is_empty()))
    }

    async fn catch_up(&self) -> Result<Vec<Bytes>> {
        let reading = self.tail.borrow().reading.clone();
        let _reading = reading.lock().await;
        let entries = self.app.runtime.journal(&self.session, self.seq, BATCH).await?;
        Ok(self.app.streams.in_lane(|| chunk(entries.iter().map(frame))).await)
    }
}

fn comment() -> Bytes {
    Bytes::from_static(b":\n\n")
}

/// The entry after which the client wants to start.
fn position(parts: &Parts) -> Result<u64> {
    let query = api::query(parts)?;
    let in_query = query.iter().find(|(name, _)| name == "after").map(|(_, value)| value.as_str());
    let given = header(&parts.headers, "last-event-id").filter(|id| !id.is_empty()).or(in_query);
    given.map_or(Ok(0), str::parse).map_err(|_| unknown_position())
}

fn unknown_position() -> Error {
    Error::invalid("Last-Event-ID (or after) is not the id of an event of this session; leave it out to get them all")
}

pub(super) async fn open(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    mut parts: Parts,
) -> Result<Response, Refusal> {
    let (session, seq) = (SessionId::from(api::id(&mut parts).await?), position(&parts)?);
    let permit = app.streams.admit()?;
    if seq == 0 {
        app.runtime.as_caller(caller).session(&session).await?;
    } else {
        let runtime = app.runtime.as_caller(caller.paged());
        let status = runtime.status(&session, StatusQuery::default()).await?;
        let over = status.session.status == SessionStatus::Closed && status.turn.is_none_or(|turn| turn.done);
        match runtime.journal(&session, seq.min(i64::MAX as u64) - 1, 2).await?.len() {
            0 => return Err(unknown_position().into()),
            // The one answer after which a browser's EventSource stops reconnecting.
            1 if over => return Ok(StatusCode::NO_CONTENT.into_response()),
            _ => {}
        }
    }
    let closing = app.streams.closing.clone().cancelled_owned();
    let reader = Reader { tail: subscribe(&app, &session, seq), app, session, seq, _permit: permit };
    let chunks = stream::try_unfold(reader, async |mut reader| Ok(reader.next().await?.map(|frames| (frames, reader))));
    let failure = |error: Error| vec![format!("event: failure\ndata: {}\n\n", crate::api::json(&error)).into()];
    let frames = chunks.flat_map(move |chunk| stream::iter(chunk.unwrap_or_else(failure))).take_until(closing);
    let body = Body::from_stream(stream::iter([comment()]).chain(frames).map(Ok::<_, Infallible>));
    Ok(([("content-type", "text/event-stream"), ("x-accel-buffering", "no")], body).into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_is_bounded_and_gives_only_what_follows_without_a_gap() {
        let mut tail = Tail::default();
        (1..=1000).for_each(|seq| tail.push(seq, format!("{seq:<1024}").into()));
        assert_eq!(tail.frames.len(), TAIL_BYTES / 1024 + 1);
        assert_eq!(tail.after(742), None);
        let oldest = tail.after(743).unwrap();
        assert!(oldest[0].starts_with(b"744 ") && oldest.len() == CHUNK_BYTES / 1024);
        assert_eq!(tail.after(999).unwrap().len(), 1);
    }
}
