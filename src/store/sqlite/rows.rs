//! The SQL: records to rows and back.

use std::{ops::Range, sync::Arc};

use callboard_actors::store::{Applied, Filter, Holder, Listing, Session, TurnRecord, Unattended};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{fault::Outcome, space::used_bytes};
use crate::{
    Entry, SessionId, TurnId,
    store::{decode, encode, holder, holders, int, is_parked, join_text, text_offset},
};

/// A session's row number.
pub(super) type Key = i64;

/// Stands for a parked turn among the holders. The SQL has it spelled out, to match the indexes.
const PARKED: &str = "parked";

/// How many transactions the table of changes keeps, at least.
const CHANGES_KEPT: i64 = 256;

pub(super) fn json<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> Outcome<T> {
    Ok(decode(row.get_ref(column)?.as_str().map_err(rusqlite::Error::from)?)?)
}

pub(super) fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl rusqlite::Params,
    read: impl FnMut(&Row) -> Outcome<T>,
) -> Outcome<Vec<T>> {
    db.prepare_cached(sql)?.query_and_then(params, read)?.collect()
}

fn session_at(row: &Row) -> Outcome<Session> {
    Ok(Session { info: Arc::new(json(row, 0)?), state: json(row, 1)? })
}

pub(super) fn session(db: &Connection, id: &SessionId) -> Outcome<Option<(Key, Session)>> {
    let sql = "SELECT info, state, key FROM sessions JOIN session_info ON session = key WHERE id = ?1";
    Ok(all(db, sql, [id.as_str()], |row| Ok((row.get(2)?, session_at(row)?)))?.pop())
}

pub(super) fn finished_turn(db: &Connection, session: &SessionId, turn: &TurnId) -> Outcome<Option<TurnRecord>> {
    let sql = "SELECT record FROM finished_turns WHERE session = (SELECT key FROM sessions WHERE id = ?1) AND id = ?2";
    Ok(all(db, sql, [session.as_str(), turn.as_str()], |row| json(row, 0))?.pop())
}

pub(super) fn journal(db: &Connection, session: &SessionId, after: u64, limit: usize) -> Outcome<Vec<Entry>> {
    let sql = "SELECT place & 0xffffffff, at, turn, event FROM sessions CROSS JOIN journal
               WHERE id = ?1 AND place > (key << 32) + ?2 AND place < (key + 1) << 32 ORDER BY place LIMIT ?3";
    all(db, sql, params![session.as_str(), int(after.min(u32::MAX.into())), int(limit)], |row| {
        let (seq, at, turn): (i64, i64, Option<String>) = (row.get(0)?, row.get(1)?, row.get(2)?);
        Ok(Entry::new(seq.unsigned_abs(), at.unsigned_abs(), turn.map(Into::into), json(row, 3)?))
    })
}

pub(super) fn text(db: &Connection, session: &SessionId, turn: &TurnId, bytes: Range<u64>) -> Outcome<(u64, String)> {
    let sql = "WITH pieces AS NOT MATERIALIZED (
                   SELECT text_offset, event FROM journal
                   WHERE place >> 32 = (SELECT +key FROM sessions WHERE id = ?1) AND turn = ?2 AND text_offset IS NOT NULL)
               SELECT event FROM pieces
               WHERE text_offset >= (SELECT max(text_offset) FROM pieces WHERE text_offset <= ?3) AND text_offset < ?4
               ORDER BY text_offset";
    let params = params![session.as_str(), turn.as_str(), int(bytes.start), int(bytes.end)];
    all(db, sql, params, |row| json(row, 0)).map(join_text)
}

/// A file of the first format has no listings, and gives every session of the agent and the caller.
pub(super) fn list(db: &Connection, filter: &Filter, has_listings: bool) -> Outcome<Vec<Session>> {
    let listed = "AND (marks IS NULL OR marks & ?7 = ?8 AND instr(folder, ?9) = 1 AND instr(title, ?10) > 0)";
    let sql = format!(
        "SELECT info, state FROM sessions CROSS JOIN session_info ON session = key
         WHERE (last_activity_at, id) < (?1, ?2) AND (?3 IS NULL OR agent_id = ?3) AND (?4 IS NULL OR principal = ?4)
           AND (?6 IS NULL OR substr(id, -length(?6)) = ?6) {}
         ORDER BY last_activity_at DESC, id DESC LIMIT ?5",
        if has_listings { listed } else { "" }
    );
    let (at, id) = filter.before.as_ref().map_or((i64::MAX, ""), |(at, id)| (int(*at), id.as_str()));
    let (limit, (mask, Listing { marks, folder, title })) = (int(filter.limit), filter.wanted());
    let params = params![at, id, filter.agent_id, filter.principal, limit, filter.id_end, mask, marks, folder, title];
    all(db, &sql, if has_listings { params } else { &params[..6] }, session_at)
}

pub(super) fn oldest(db: &Connection, (at, id): &(u64, SessionId), before: u64, limit: usize) -> Outcome<Vec<Session>> {
    let sql = "SELECT info, state FROM sessions CROSS JOIN session_info ON session = key
               WHERE (last_activity_at, id) > (?1, ?2) AND last_activity_at < ?3 ORDER BY last_activity_at, id LIMIT ?4";
    all(db, sql, params![int(*at), id.as_str(), int(before), int(limit)], session_at)
}

/// The condition is that of the index, which a file of the first format lacks.
pub(super) fn children(db: &Connection, parent: &SessionId) -> Outcome<Vec<Session>> {
    let sql = r#"SELECT info, state FROM session_info CROSS JOIN sessions ON session = key
                 WHERE instr(info, '"parentSessionId"')
                   AND iif(json_valid(info), info ->> '$.metadata.parentSessionId', NULL) = ?1"#;
    all(db, sql, [parent.as_str()], session_at)
}

pub(super) fn owing(db: &Connection, limit: usize) -> Outcome<Vec<Session>> {
    let sql = "SELECT info, state FROM sessions INDEXED BY sessions_owing CROSS JOIN session_info ON session = key
               WHERE marks & 64 != 0 ORDER BY last_activity_at DESC LIMIT ?1";
    all(db, sql, [int(limit)], session_at)
}

/// Gives each session of a file that has just been migrated its listing.
pub(super) fn index_all(db: &Connection) -> Outcome<()> {
    let read = "SELECT info, state FROM sessions JOIN session_info ON session = key WHERE key = ?1";
    for key in all(db, "SELECT key FROM sessions WHERE marks IS NULL", [], |row| Ok(row.get::<_, Key>(0)?))? {
        // A damaged record is reported where it is asked for, and must not keep the others from opening.
        let Some(session) = all(db, read, [key], |row| Ok(session_at(row).ok()))?.pop().flatten() else { continue };
        let Listing { marks, folder, title } = session.listing();
        db.prepare_cached("UPDATE sessions SET marks = ?2, folder = ?3, title = ?4 WHERE key = ?1")?
            .execute(params![key, marks, folder, title])?;
    }
    Ok(())
}

/// The unfinished turns that are not parked, whether or not their holders live.
pub(super) fn held(db: &Connection) -> Outcome<Vec<Unattended>> {
    let sql = "SELECT id, agent_id, holders FROM sessions INDEXED BY sessions_busy
               WHERE holders IS NOT NULL AND holders != 'parked'";
    let sessions = all(db, sql, [], |row| {
        let (id, agent_id, holders): (String, String, String) = row.try_into()?;
        let turn = |node| Unattended { session: id.as_str().into(), agent_id: agent_id.clone(), holder: holder(node) };
        Ok(holders.split(',').filter(|node| *node != PARKED).map(turn).collect::<Vec<_>>())
    })?;
    Ok(sessions.concat())
}

/// The parked turns whose timeouts have passed by `now`.
pub(super) fn overdue(db: &Connection, now: u64) -> Outcome<Vec<Unattended>> {
    let sql = "SELECT id, agent_id FROM sessions INDEXED BY sessions_parked WHERE holders LIKE '%parked'
               AND (state ->> '$.open[0].acceptedAt') + (state ->> '$.open[0].timeoutMs') <= ?1";
    all(db, sql, [int(now)], |row| {
        Ok(Unattended { session: row.get::<_, String>(0)?.into(), agent_id: row.get(1)?, holder: Holder::Overdue })
    })
}

pub(super) fn last_change(db: &Connection) -> Outcome<i64> {
    Ok(db.prepare_cached("SELECT coalesce(max(position), 0) FROM changes")?.query_row([], |row| row.get(0))?)
}

/// Tells other processes which sessions this transaction changed, and returns the position of that news.
pub(super) fn announce(db: &Connection, sessions: &[Key]) -> Outcome<i64> {
    let position = db.prepare_cached("INSERT INTO changes VALUES (NULL, ?1)")?.insert([encode(&sessions)?])?;
    if position % CHANGES_KEPT == 0 {
        db.prepare_cached("DELETE FROM changes WHERE position <= ?1")?.execute([position - CHANGES_KEPT])?;
    }
    Ok(position)
}

/// The sessions that changed after `seen`, up to `last`, unless that goes back further than is kept.
pub(super) fn changed_sessions(db: &Connection, seen: i64, last: i64) -> Outcome<Option<Vec<SessionId>>> {
    let sql = "SELECT id FROM sessions WHERE key IN (
                   SELECT value FROM changes, json_each(changes.sessions) WHERE position > ?1 AND position <= ?2)";
    let ids = all(db, sql, [seen, last], |row| Ok(row.get::<_, String>(0)?.into()))?;
    // Read afterwards, in case old rows were deleted meanwhile.
    Ok((last_change(db)? - seen <= CHANGES_KEPT).then_some(ids))
}

/// Saves what a command did to the session with `key`, or to a new one, and returns its key.
pub(super) fn save(db: &Connection, key: Option<Key>, applied: &Applied, has_listings: bool) -> Outcome<Key> {
    let Session { info, state } = &applied.session;
    let mut holders = holders(state);
    holders.extend(is_parked(state).then_some(PARKED));
    let holders = (!holders.is_empty()).then(|| holders.join(","));
    let (active_at, state) = (int(state.last_activity_at), encode(state)?);
    let Listing { marks, folder, title } = applied.session.listing();
    // The listing comes last, so that a file of the first format is given all but that.
    let taken = |all: usize| if has_listings { all } else { all - 3 };
    let key = match key {
        Some(key) => {
            let sql = match has_listings {
                true => {
                    "UPDATE sessions SET last_activity_at = ?2, holders = ?3, state = ?4, marks = ?5, folder = ?6, title = ?7
                     WHERE key = ?1"
                }
                false => "UPDATE sessions SET last_activity_at = ?2, holders = ?3, state = ?4 WHERE key = ?1",
            };
            let params = params![key, active_at, holders, state, marks, folder, title];
            db.prepare_cached(sql)?.execute(&params[..taken(params.len())])?;
            key
        }
        None => {
            let sql = match has_listings {
                true => "INSERT INTO sessions VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
                false => "INSERT INTO sessions VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)",
            };
            let id = info.id.as_str();
            let params = params![id, info.agent_id, info.principal, active_at, holders, state, marks, folder, title];
            let key = db.prepare_cached(sql)?.insert(&params[..taken(params.len())])?;
            db.prepare_cached("INSERT INTO session_info VALUES (?1, ?2)")?.execute(params![key, encode(info)?])?;
            key
        }
    };
    let mut append = db.prepare_cached("INSERT INTO journal VALUES (?1, ?2, ?3, ?4, ?5)")?;
    for Entry { seq, at, request_id, event, .. } in &applied.entries {
        append.execute(params![
            (key << 32) + int(*seq),
            int(*at),
            request_id.as_ref().map(TurnId::as_str),
            text_offset(event),
            encode(event)?
        ])?;
    }
    for turn in &applied.finished {
        db.prepare_cached("INSERT OR REPLACE INTO finished_turns VALUES (?1, ?2, ?3)")?.execute(params![
            key,
            turn.id.as_str(),
            encode(turn)?
        ])?;
    }
    super::usage::add(db, &applied.tallies)?;
    Ok(key)
}

/// Says how many bytes it freed, if it removed the session.
pub(super) fn remove(db: &Connection, session: &SessionId) -> Outcome<Option<u64>> {
    let before = used_bytes(db)?;
    let sql = "DELETE FROM sessions WHERE id = ?1 AND holders IS NULL RETURNING key";
    let Some(key): Option<Key> = db.query_row(sql, [session.as_str()], |row| row.get(0)).optional()? else {
        return Ok(None);
    };
    for table in ["session_info", "finished_turns"] {
        db.execute(&format!("DELETE FROM {table} WHERE session = ?1"), [key])?;
    }
    db.execute("DELETE FROM journal WHERE place > ?1 << 32 AND place < (?1 + 1) << 32", [key])?;
    Ok(Some(before.saturating_sub(used_bytes(db)?)))
}
