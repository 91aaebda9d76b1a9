//! A session's journal and its children, in pages.
//!
//! A browser has six connections to a server, for all its tabs together. A page that held one for an event stream would
//! leave none for the seventh tab's decision, so these answer at once, and the page asks again.

use std::sync::Arc;

use axum::{Extension, Json, extract::State, http::request::Parts};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    Caller, Error, Result, SessionId, SessionSummary,
    http::{App, api, refusal::Refusal},
};

/// Entries read from the store at a time.
const BATCH: usize = 64;
/// A page ends with the entry that takes it past this.
const PAGE_BYTES: usize = 512 << 10;
const PAGE_CHILDREN: usize = 100;

/// Part of a journal.
#[derive(Serialize, JsonSchema)]
pub(super) struct JournalPage {
    /// Each is `{seq, at, requestId?, event: {type, ...}}`.
    #[schemars(with = "Vec<crate::JsonObject>")]
    entries: Vec<Box<RawValue>>,
    /// Whether the page is full, so that more may follow at once.
    more: bool,
}

/// Sessions that another started, oldest first.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ChildPage {
    /// The sessions.
    sessions: Vec<SessionSummary>,
    /// The `after` of the next page, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_after: Option<u64>,
}

/// The session that a request names, and how many entries or children to pass over.
async fn place(parts: &mut Parts) -> Result<(SessionId, u64)> {
    let after = api::number(parts, "after")?.unwrap_or(0);
    // Stores count in signed numbers.
    Ok((api::id(parts).await?.into(), u64::min(after, i64::MAX as u64)))
}

pub(super) async fn entries(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    mut parts: Parts,
) -> Result<Json<JournalPage>, Refusal> {
    let (runtime, (session, mut after)) = (app.runtime.as_caller(caller), place(&mut parts).await?);
    let (mut entries, mut bytes) = (Vec::new(), 0);
    loop {
        let batch = runtime.journal(&session, after, BATCH).await?;
        for entry in &batch {
            let json = to_raw_value(entry).map_err(|error| Error::internal(error.to_string()))?;
            (after, bytes) = (entry.seq, bytes + json.get().len());
            entries.push(json);
            if bytes > PAGE_BYTES {
                return Ok(Json(JournalPage { entries, more: true }));
            }
        }
        if batch.len() < BATCH {
            return Ok(Json(JournalPage { entries, more: false }));
        }
    }
}

pub(super) async fn children(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    mut parts: Parts,
) -> Result<Json<ChildPage>, Refusal> {
    let (session, after) = place(&mut parts).await?;
    let all = app.runtime.as_caller(caller).children(&session).await?;
    let mut rest = all.into_iter().skip(after.try_into().unwrap_or(usize::MAX));
    let sessions = rest.by_ref().take(PAGE_CHILDREN).collect();
    Ok(Json(ChildPage { sessions, next_after: rest.next().map(|_| after + PAGE_CHILDREN as u64) }))
}
