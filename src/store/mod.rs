//! The stores that outlast the process.

#[cfg(all(feature = "postgres", feature = "cli"))]
pub(crate) mod copy;
#[cfg(feature = "postgres")]
mod postgres;
mod reserve;
mod shelf;
mod sqlite;

use std::{collections::BTreeSet, path::PathBuf};

use callboard_actors::{
    NodeId,
    store::{Holder, SessionState, failure},
};
use serde::{Serialize, de::DeserializeOwned};

#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use sqlite::SqliteStore;

use crate::{Error, Event, Result};

pub(crate) fn is_postgres_url(store: &str) -> bool {
    ["postgres://", "postgresql://"].iter().any(|scheme| store.trim_start().starts_with(scheme))
}

/// The file of the store "sqlite".
pub(crate) fn sqlite_file() -> Result<PathBuf> {
    Ok(state_dir()?.join("callboard.db"))
}

/// `CALLBOARD_STATE_DIR`, or else Callboard's place in the user's state folder.
pub(crate) fn state_dir() -> Result<PathBuf> {
    let named = std::env::var_os("CALLBOARD_STATE_DIR").filter(|path| !path.is_empty()).map(PathBuf::from);
    named
        .or_else(usual_state_dir)
        .ok_or_else(|| Error::config("this user has no home folder; set CALLBOARD_STATE_DIR, or use --store memory"))
}

pub(crate) fn usual_state_dir() -> Option<PathBuf> {
    Some(crate::platform::files::state_folder()?.join("callboard"))
}

fn encode(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).map_err(|error| Error::internal(format!("a record cannot be stored: {error}")))
}

/// Whatever was stored must be read back, so the parser's depth limit is off: records wrap JSON that was near it.
fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.disable_recursion_limit();
    let damaged = |error| failure(format!("the store holds a record that cannot be read: {error}")).retryable(false);
    T::deserialize(&mut parser).map_err(damaged)
}

/// A number as a database holds it. Only a limit that means "all" is too large.
fn int(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The nodes that hold a session's unfinished turns, each once, with "" for nobody. A parked turn has no holder here.
fn holders(state: &SessionState) -> Vec<&str> {
    let nodes =
        state.open.iter().filter(|turn| !turn.parked).map(|turn| turn.holder.as_ref().map_or("", NodeId::as_str));
    Vec::from_iter(BTreeSet::from_iter(nodes))
}

/// What [`holders`] wrote.
fn holder(node: &str) -> Holder {
    if node.is_empty() { Holder::Nobody } else { Holder::Node(node.into()) }
}

fn is_parked(state: &SessionState) -> bool {
    state.open.first().is_some_and(|turn| turn.parked)
}

fn text_offset(event: &Event) -> Option<i64> {
    if let Event::Text { offset, .. } = event { Some(int(*offset)) } else { None }
}

/// Pieces of a turn's text, joined, with the offset of the first.
fn join_text(pieces: Vec<Event>) -> (u64, String) {
    let (mut base, mut joined) = (None, String::new());
    for piece in pieces {
        if let Event::Text { offset, text, .. } = piece {
            base.get_or_insert(offset);
            joined.push_str(&text);
        }
    }
    (base.unwrap_or_default(), joined)
}
