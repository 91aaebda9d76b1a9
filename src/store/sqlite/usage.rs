//! The SQL for the usage record and for quotas.

use callboard_actors::store::{Account, Amount, DAY_MS, HOUR_MS, SessionState, Tally};
use rusqlite::{Connection, Row, Transaction, TransactionBehavior, params};

use super::{
    Shared,
    fault::Outcome,
    rows::{all, json},
};
use crate::store::int;

/// Lines that one transaction folds.
const FOLDED_AT_ONCE: usize = 2000;

fn tally_at(row: &Row) -> Outcome<Tally> {
    let number = |column| row.get::<_, f64>(column).map(|number| number as u64);
    let account = Account { caller: row.get(0)?, at: number(1)?, agent_id: row.get(2)?, model: row.get(3)? };
    Ok((
        account,
        Amount { turns: number(4)?, input_tokens: number(5)?, output_tokens: number(6)?, cost_usd: row.get(7)? },
    ))
}

pub(super) fn add(db: &Connection, tallies: &[Tally]) -> Outcome<()> {
    let sql = "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE
               SET turns = turns + ?5, input_tokens = input_tokens + ?6, output_tokens = output_tokens + ?7,
                   cost_usd = cost_usd + ?8";
    for (Account { caller, at, agent_id, model }, amount) in tallies {
        let [at, turns, input, output] = [*at, amount.turns, amount.input_tokens, amount.output_tokens].map(int);
        db.prepare_cached(sql)?.execute(params![caller, at, agent_id, model, turns, input, output, amount.cost_usd])?;
    }
    Ok(())
}

pub(super) fn by_day(db: &Connection, caller: Option<&str>, since: u64) -> Outcome<Vec<Tally>> {
    let whose = if caller.is_some() { "caller = ?1" } else { "?1 IS NULL" };
    let sql = format!(
        "SELECT caller, at - at % {DAY_MS}, agent_id, model,
                total(turns), total(input_tokens), total(output_tokens), total(cost_usd)
         FROM usage WHERE {whose} AND at >= ?2 GROUP BY 1, 2, 3, 4"
    );
    all(db, &sql, params![caller, int(since)], tally_at)
}

pub(super) fn cost(db: &Connection, caller: &str, since: u64) -> Outcome<f64> {
    let sql = "SELECT total(cost_usd) FROM usage WHERE caller = ?1 AND at >= ?2";
    Ok(db.prepare_cached(sql)?.query_row(params![caller, int(since)], |row| row.get(0))?)
}

/// Moves some of the lines from `before` that time to the start of their hours, and says whether more are left.
pub(super) fn fold(shared: &Shared, db: &Connection, before: u64) -> Outcome<bool> {
    let sql = format!(
        "DELETE FROM usage WHERE (caller, at, agent_id, model) IN (
             SELECT caller, at, agent_id, model FROM usage WHERE at < ?1 AND at % {HOUR_MS} != 0 LIMIT {FOLDED_AT_ONCE})
         RETURNING caller, at - at % {HOUR_MS}, agent_id, model, turns, input_tokens, output_tokens, cost_usd"
    );
    let transaction = shared.patiently(|| Ok(Transaction::new_unchecked(db, TransactionBehavior::Immediate)?))?;
    let tallies = all(db, &sql, [int(before)], tally_at)?;
    add(db, &tallies)?;
    transaction.commit()?;
    Ok(tallies.len() == FOLDED_AT_ONCE)
}

pub(super) fn load(db: &Connection, caller: &str) -> Outcome<u32> {
    let sql = "SELECT state FROM sessions INDEXED BY sessions_busy
               WHERE holders IS NOT NULL AND holders != 'parked' AND coalesce(principal, '') = ?1";
    // A damaged record is reported where it is asked for, and must not shut its owner out.
    let loads = all(db, sql, [caller], |row| Ok(json(row, 0).map_or(0, |state: SessionState| state.load())))?;
    Ok(loads.into_iter().sum())
}
