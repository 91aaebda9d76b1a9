//! The SQL for sessions: records to rows and back.

use std::{ops::Range, sync::Arc};

use callboard_actors::{
    NodeId,
    store::{Applied, Holder, Listing, Session, Tally, TurnRecord, Unattended},
};
use tokio_postgres::Row;

use super::{
    Shared,
    fault::Outcome,
    query::{Params, Query},
};
use crate::{
    Entry, Event, Result, SessionId, TurnId,
    store::{decode, encode, holder, holders, int, is_parked, text_offset},
};

/// A session with its row's key, which tells it from an earlier session with the same id.
#[derive(Clone)]
pub(super) struct Stored {
    pub key: i64,
    pub session: Session,
}

/// What must be true for a write to be saved.
pub(super) struct Guard<'a> {
    /// The row's key and version, or `None` if there must be no such session.
    pub row: Option<(i64, u64)>,
    /// A node that must have a lease.
    pub living: Option<&'a NodeId>,
    /// A node that must have none.
    pub dead: Option<&'a NodeId>,
}

pub(super) enum Saved {
    As(i64),
    /// Another write came first, or is being committed.
    Conflict,
    /// [`Guard::living`] has no lease.
    Lapsed,
    /// [`Guard::dead`] has one.
    Revived,
    /// Its caller has as many turns as it may.
    Full,
}

fn json<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> Outcome<T> {
    Ok(decode(row.try_get(column)?)?)
}

pub(super) fn name<T: From<String>>(bytes: &[u8]) -> T {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub(super) fn session_at(row: &Row) -> Outcome<Session> {
    Ok(Session { info: Arc::new(json(row, 0)?), state: json(row, 1)? })
}

/// A session, and its finished turn `earlier` as of the same moment.
pub(super) async fn load(
    db: &impl Query,
    id: &SessionId,
    earlier: Option<&TurnId>,
) -> Outcome<(Option<Stored>, Option<TurnRecord>)> {
    let sql = "SELECT info, state, key, (SELECT record FROM callboard.finished_turns WHERE session = key AND id = $2)
               FROM callboard.sessions WHERE id = $1";
    let earlier = earlier.map(|turn| turn.as_str().as_bytes());
    let Some(row) = db.rows(sql, &[&id.as_str().as_bytes(), &earlier]).await?.pop() else { return Ok((None, None)) };
    let earlier = row.try_get::<_, Option<&str>>(3)?.map(decode).transpose()?;
    Ok((Some(Stored { key: row.try_get(2)?, session: session_at(&row)? }), earlier))
}

pub(super) async fn finished_turn(db: &impl Query, session: &SessionId, turn: &TurnId) -> Outcome<Option<TurnRecord>> {
    let sql = "SELECT record FROM callboard.finished_turns
               WHERE session = (SELECT key FROM callboard.sessions WHERE id = $1) AND id = $2";
    let rows = db.rows(sql, &[&session.as_str().as_bytes(), &turn.as_str().as_bytes()]).await?;
    rows.first().map(|row| json(row, 0)).transpose()
}

pub(super) async fn journal(db: &impl Query, session: &SessionId, after: u64, limit: usize) -> Outcome<Vec<Entry>> {
    let sql = "SELECT seq, at, turn, event FROM callboard.journal
               WHERE session = (SELECT key FROM callboard.sessions WHERE id = $1) AND seq > $2 ORDER BY seq LIMIT $3";
    let entry = |row: &Row| {
        let (seq, at, turn): (i64, i64, Option<&[u8]>) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        Ok(Entry::new(seq.unsigned_abs(), at.unsigned_abs(), turn.map(name), json(row, 3)?))
    };
    db.rows(sql, &[&session.as_str().as_bytes(), &int(after), &int(limit)]).await?.iter().map(entry).collect()
}

pub(super) async fn text(db: &impl Query, id: &SessionId, turn: &TurnId, bytes: Range<u64>) -> Outcome<Vec<Event>> {
    let sql = "WITH pieces AS NOT MATERIALIZED (
                   SELECT text_offset, event FROM callboard.journal
                   WHERE session = (SELECT key FROM callboard.sessions WHERE id = $1) AND turn = $2)
               SELECT event FROM pieces
               WHERE text_offset >= (SELECT max(text_offset) FROM pieces WHERE text_offset <= $3) AND text_offset < $4
               ORDER BY text_offset";
    let params: Params = &[&id.as_str().as_bytes(), &turn.as_str().as_bytes(), &int(bytes.start), &int(bytes.end)];
    db.rows(sql, params).await?.iter().map(|row| json(row, 0)).collect()
}

/// The unfinished turns that no living node but `me` holds, and the parked ones whose timeouts have passed by `now`.
pub(super) async fn unattended(db: &impl Query, me: &NodeId, now: u64) -> Outcome<Vec<Unattended>> {
    let sql = "SELECT id, agent_id, holder FROM callboard.sessions, unnest(holders) AS holder
               WHERE holders <> '{}' AND holder NOT IN (SELECT id FROM callboard.living WHERE id <> $1)
               UNION ALL SELECT id, agent_id, NULL FROM callboard.sessions WHERE parked_until BETWEEN 0 AND $2";
    let turn = |row: &Row| {
        let holder = row.try_get::<_, Option<&str>>(2)?.map_or(Holder::Overdue, holder);
        Ok(Unattended { session: name(row.try_get(0)?), agent_id: name(row.try_get(1)?), holder })
    };
    db.rows(sql, &[&me.as_str(), &int(now)]).await?.iter().map(turn).collect()
}

pub(super) async fn lives(db: &impl Query, node: &NodeId) -> Outcome<bool> {
    Ok(!db.rows("SELECT FROM callboard.living WHERE id = $1", &[&node.as_str()]).await?.is_empty())
}

/// Entries as columns.
#[derive(Default)]
pub(super) struct Journal<'a> {
    pub seqs: Vec<i64>,
    pub times: Vec<i64>,
    pub turns: Vec<Option<&'a [u8]>>,
    pub offsets: Vec<Option<i64>>,
    pub events: Vec<String>,
}

impl<'a> Journal<'a> {
    pub fn of(entries: impl IntoIterator<Item = &'a Entry>) -> Result<Self> {
        let mut journal = Self::default();
        for Entry { seq, at, request_id, event, .. } in entries {
            journal.seqs.push(int(*seq));
            journal.times.push(int(*at));
            journal.turns.push(request_id.as_ref().map(|id| id.as_str().as_bytes()));
            journal.offsets.push(text_offset(event));
            journal.events.push(encode(event)?);
        }
        Ok(journal)
    }
}

/// Saves what a command of `writer`'s did.
pub(super) async fn save(db: &impl Query, writer: &Shared, guard: Guard<'_>, applied: &Applied) -> Outcome<Saved> {
    let Applied { session: Session { info, state }, entries, finished, tallies, most_turns, .. } = applied;
    let (key, version) = guard.row.map(|(key, version)| (key, int(version))).unzip();
    let new_info = key.is_none().then(|| encode(info)).transpose()?;
    let Journal { seqs, times, turns, offsets, events } = Journal::of(entries)?;
    let finished_ids: Vec<_> = finished.iter().map(|turn| turn.id.as_str().as_bytes()).collect();
    let records = finished.iter().map(encode).collect::<Result<Vec<_>>>()?;
    let parked_until = is_parked(state).then(|| int(state.overdue_at().unwrap_or(u64::MAX)));
    let Listing { marks, folder, title } = applied.session.listing();
    let marks = (!writer.is_format_1()).then_some(marks);
    let counts = |count: fn(&Tally) -> u64| tallies.iter().map(|tally| int(count(tally))).collect::<Vec<_>>();
    let models: Vec<_> = tallies.iter().map(|(account, _)| account.model.as_bytes()).collect();
    let costs: Vec<_> = tallies.iter().map(|(_, amount)| amount.cost_usd).collect();
    #[rustfmt::skip]
    let params: Params = &[
        &guard.living.map(NodeId::as_str), &guard.dead.map(NodeId::as_str), &key, &version,
        &info.id.as_str().as_bytes(), &info.agent_id.as_bytes(), &info.principal.as_deref().map(str::as_bytes), &new_info,
        &int(state.version), &int(state.last_activity_at), &holders(state), &encode(state)?, &writer.node.as_str(),
        &seqs, &times, &turns, &offsets, &events,
        &finished_ids, &records, &parked_until, &marks, &folder.as_bytes(), &title.as_bytes(),
        &int(state.load()), &most_turns.map(int),
        &counts(|(account, _)| account.at), &models, &counts(|(_, amount)| amount.turns),
        &counts(|(_, amount)| amount.input_tokens), &counts(|(_, amount)| amount.output_tokens), &costs,
    ];
    let row = db.row(include_str!("save.sql"), params).await?;
    Ok(match (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?) {
        (Some(key), _, _) => Saved::As(key),
        (None, false, _) => Saved::Lapsed,
        (None, true, true) => Saved::Revived,
        (None, true, false) if !row.try_get::<_, bool>(3)? => Saved::Full,
        (None, true, false) => Saved::Conflict,
    })
}
