//! The SQL that finds sessions to remove, weighs them and removes them.

use callboard_actors::store::Session;

use super::{fault::Outcome, query::Query, rows::session_at};
use crate::{SessionId, store::int};

/// Sessions that one statement weighs. Their next writes wait for it.
const WEIGHED_AT_ONCE: usize = 200;

pub(super) async fn oldest(
    db: &impl Query,
    (at, id): &(u64, SessionId),
    before: u64,
    limit: usize,
) -> Outcome<Vec<Session>> {
    let sql =
        "SELECT info, state FROM callboard.sessions WHERE (last_activity_at, id) > ($1, $2) AND last_activity_at < $3
               ORDER BY last_activity_at, id LIMIT $4";
    db.rows(sql, &[&int(*at), &id.as_str().as_bytes(), &int(before), &int(limit)])
        .await?
        .iter()
        .map(session_at)
        .collect()
}

pub(super) async fn children(db: &impl Query, parent: &SessionId) -> Outcome<Vec<Session>> {
    let sql = r#"SELECT info, state FROM callboard.sessions
                 WHERE strpos(info, '"parentSessionId"') > 0 AND callboard.parent(info) = $1"#;
    db.rows(sql, &[&parent.as_str()]).await?.iter().map(session_at).collect()
}

pub(super) async fn remove(db: &impl Query, session: &SessionId) -> Outcome<Option<u64>> {
    let sql = "DELETE FROM callboard.sessions WHERE id = $1 AND holders = '{}' AND parked_until IS NULL
               RETURNING coalesce(bytes, 0)";
    let row = db.rows(sql, &[&session.as_str().as_bytes()]).await?.pop();
    Ok(row.map(|row| row.try_get(0)).transpose()?.map(i64::unsigned_abs))
}

/// The size of the sessions' records as they are stored, which may be compressed. The size of the tables would not do,
/// since it does not fall when rows are deleted.
pub(super) async fn bytes(db: &impl Query) -> Outcome<u64> {
    let weigh = format!(
        "UPDATE callboard.sessions SET weighed = version, bytes = pg_column_size(info) + pg_column_size(state)
             + (SELECT coalesce(sum(pg_column_size(event)), 0) FROM callboard.journal WHERE session = key)
             + (SELECT coalesce(sum(pg_column_size(record)), 0) FROM callboard.finished_turns WHERE session = key)
         WHERE key = ANY(ARRAY(
             SELECT key FROM callboard.sessions WHERE key > $1 AND weighed IS DISTINCT FROM version AND holders = '{{}}'
             ORDER BY key LIMIT {WEIGHED_AT_ONCE} FOR UPDATE SKIP LOCKED))
         RETURNING key"
    );
    let mut after = 0_i64;
    loop {
        let keys =
            db.rows(&weigh, &[&after]).await?.iter().map(|row| row.try_get(0)).collect::<Result<Vec<i64>, _>>()?;
        match keys.iter().max().filter(|_| keys.len() == WEIGHED_AT_ONCE) {
            Some(last) => after = *last,
            None => break,
        }
    }
    let sum = db.row("SELECT coalesce(sum(bytes), 0)::bigint FROM callboard.sessions", &[]).await?;
    Ok(sum.try_get::<_, i64>(0)?.unsigned_abs())
}
