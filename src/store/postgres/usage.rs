//! The SQL that reads the usage record, and what counts against a quota. `save.sql` writes both.

use callboard_actors::store::{Account, Amount, DAY_MS, HOUR_MS, Tally};
use tokio_postgres::Row;

use super::{fault::Outcome, query::Query, rows::name};
use crate::store::int;

/// Lines that one statement folds.
const FOLDED_AT_ONCE: i64 = 20_000;

pub(super) async fn by_day(db: &impl Query, caller: Option<&str>, since: u64) -> Outcome<Vec<Tally>> {
    let whose = if caller.is_some() { "caller = $1" } else { "$1::bytea IS NULL" };
    let sql = format!(
        "SELECT caller, (at - at % {DAY_MS})::float8, agent_id, model,
                sum(turns)::float8, sum(input_tokens)::float8, sum(output_tokens)::float8, sum(cost_usd)
         FROM callboard.usage WHERE {whose} AND at >= $2 GROUP BY 1, 2, 3, 4"
    );
    let tally = |row: &Row| {
        let number = |column| row.try_get::<_, f64>(column).map(|number| number as u64);
        let text = |column| row.try_get(column).map(name::<String>);
        let account = Account { caller: text(0)?, at: number(1)?, agent_id: text(2)?, model: text(3)? };
        let cost_usd = row.try_get(7)?;
        Ok((account, Amount { turns: number(4)?, input_tokens: number(5)?, output_tokens: number(6)?, cost_usd }))
    };
    db.rows(&sql, &[&caller.map(str::as_bytes), &int(since)]).await?.iter().map(tally).collect()
}

pub(super) async fn cost(db: &impl Query, caller: &str, since: u64) -> Outcome<f64> {
    let sql = "SELECT coalesce(sum(cost_usd), 0) FROM callboard.usage WHERE caller = $1 AND at >= $2";
    Ok(db.row(sql, &[&caller.as_bytes(), &int(since)]).await?.try_get(0)?)
}

pub(super) async fn fold(db: &impl Query, before: u64) -> Outcome<()> {
    let sql = format!(
        "WITH gone AS (
             DELETE FROM callboard.usage WHERE key = ANY(ARRAY(
                 SELECT key FROM callboard.usage WHERE at < $1 AND at % {HOUR_MS} <> 0
                 LIMIT {FOLDED_AT_ONCE} FOR UPDATE SKIP LOCKED))
             RETURNING *
         ), folded AS (
             INSERT INTO callboard.usage
             SELECT caller, at - at % {HOUR_MS}, agent_id, model,
                    sum(turns), sum(input_tokens), sum(output_tokens), sum(cost_usd)
             FROM gone GROUP BY 1, 2, 3, 4
         )
         SELECT count(*) FROM gone"
    );
    while db.row(&sql, &[&int(before)]).await?.try_get::<_, i64>(0)? == FOLDED_AT_ONCE {}
    Ok(())
}

pub(super) async fn load(db: &impl Query, caller: &str) -> Outcome<u32> {
    let load: i64 = db.row("SELECT callboard.load_of($1)", &[&caller.as_bytes()]).await?.try_get(0)?;
    Ok(load.try_into().unwrap_or(u32::MAX))
}
