//! Recognising the database, refusing it, and migrating it.

use deadpool_postgres::ClientWrapper;

use super::{
    fault::{Fault, Outcome},
    query::Query,
};

/// Each step takes the schema to the next version. A released step is never edited.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];
/// The newest format that this build knows.
pub(super) const FORMAT: i32 = MIGRATIONS.len() as i32;

/// The advisory lock that nodes take to migrate: "Callbord" in ASCII.
const LOCK: i64 = 0x4361_6c6c_626f_7264;

/// The first release with `xid8`, by which nodes find each other's writes.
const OLDEST_SERVER: i32 = 13;

/// What is read after a lock was waited for must not come from a snapshot of before.
const ISOLATION: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED";

/// Brings the schema up to this build's version.
pub(super) async fn prepare(db: &ClientWrapper) -> Outcome<()> {
    let sql = "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
                      to_regclass('callboard.format') IS NOT NULL";
    let server = db.row(sql, &[]).await?;
    let (release, encoding, exists): (i32, &str, bool) = (server.try_get(0)?, server.try_get(1)?, server.try_get(2)?);
    if release < OLDEST_SERVER {
        return Err(Fault::Refused(format!("it is PostgreSQL {release}; upgrade to {OLDEST_SERVER} or later")));
    }
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        return Err(Fault::Refused(format!("its encoding {encoding} cannot hold all text; create one with UTF8")));
    }
    let mut version = 0;
    if exists {
        let format = db.row("SELECT version, oldest FROM callboard.format", &[]).await?;
        check_format(format.try_get(1)?)?;
        version = format.try_get::<_, i32>(0)?.unsigned_abs() as usize;
    }
    for (from, step) in MIGRATIONS.iter().enumerate().skip(version) {
        db.batch_execute(&migration(from, step)).await?;
    }
    Ok(())
}

/// Refuses a database that only nodes of the format `oldest` or later can use.
pub(super) fn check_format(oldest: i32) -> Outcome<()> {
    if oldest <= FORMAT {
        return Ok(());
    }
    Err(Fault::Refused(format!(
        "a newer Callboard has changed it (format {oldest}; this one knows {FORMAT}); upgrade this node"
    )))
}

/// Shuts out the nodes of older formats, unless one is alive, and gives the oldest format that is still let in.
///
/// The lock makes a node that is joining either visible here, or see the new value in its first renewal.
pub(super) async fn retire_older(db: &ClientWrapper) -> Outcome<i32> {
    let sql = format!(
        "DO $retire$ BEGIN
             SET LOCAL lock_timeout = '100ms';
             LOCK TABLE callboard.nodes IN SHARE MODE;
             UPDATE callboard.format SET oldest = {FORMAT} WHERE oldest < {FORMAT} AND NOT EXISTS (
                 SELECT FROM callboard.nodes WHERE format < {FORMAT} AND expires_at > clock_timestamp());
         EXCEPTION WHEN lock_not_available THEN NULL;
         END $retire$"
    );
    db.batch_execute(&format!("{ISOLATION}; {sql}")).await?;
    Ok(db.row("SELECT oldest FROM callboard.format", &[]).await?.try_get(0)?)
}

/// One message and so one transaction: a node that freezes cannot keep the lock. A node that gets the lock second
/// finds the step done. The catalog is queried because a cached look-up could predate the wait for the lock.
fn migration(from: usize, step: &str) -> String {
    format!(
        "{ISOLATION};
         SELECT pg_advisory_xact_lock({LOCK});
         DO $migration$ BEGIN
             IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'callboard') THEN CREATE SCHEMA callboard; END IF;
             IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'callboard' AND tablename = 'format') THEN
                 IF (SELECT version FROM callboard.format) > {from} THEN RETURN; END IF;
             END IF;
             {step}
             UPDATE callboard.format SET version = {from} + 1;
         END $migration$"
    )
}
