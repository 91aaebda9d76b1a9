//! Recognising the database, refusing it, and migrating it.

use deadpool_postgres::ClientWrapper;

use super::fault::{Fault, Outcome};

/// Each step takes the schema to the next version. A released step is never edited.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql")];

/// The advisory lock that nodes take to migrate: "Callbord" in ASCII.
const LOCK: i64 = 0x4361_6c6c_626f_7264;

/// The first release with `xid8`, by which nodes find each other's writes.
const OLDEST_SERVER: i32 = 13;

/// Brings the schema up to this build's version.
pub(super) async fn prepare(db: &ClientWrapper) -> Outcome<()> {
    let sql = "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
                      to_regclass('callboard.format') IS NOT NULL";
    let server = db.query_one(sql, &[]).await?;
    let (release, encoding, exists): (i32, &str, bool) = (server.try_get(0)?, server.try_get(1)?, server.try_get(2)?);
    if release < OLDEST_SERVER {
        return Err(Fault::Refused(format!("it is PostgreSQL {release}; upgrade to {OLDEST_SERVER} or later")));
    }
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        return Err(Fault::Refused(format!("its encoding {encoding} cannot hold all text; create one with UTF8")));
    }
    let mut version = 0;
    if exists {
        let format = db.query_one("SELECT version, oldest FROM callboard.format", &[]).await?;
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
    let known = MIGRATIONS.len();
    if oldest.unsigned_abs() as usize <= known {
        return Ok(());
    }
    Err(Fault::Refused(format!(
        "a newer Callboard has changed it (format {oldest}; this one knows {known}); upgrade this node"
    )))
}

/// One message and so one transaction: a node that freezes cannot keep the lock. A node that gets the lock second
/// finds the step done. The catalog is queried because a cached look-up could predate the wait for the lock.
fn migration(from: usize, step: &str) -> String {
    format!(
        "SELECT pg_advisory_xact_lock({LOCK});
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
