//! Opening the file: recognising it, refusing it, and migrating it.

use std::path::Path;

use rusqlite::{Connection, OpenFlags, TransactionBehavior, config::DbConfig};

use super::{
    fault::{Fault, Outcome},
    nodes::Nodes,
};

/// "Call" in ASCII, in the file's header.
const APPLICATION_ID: i32 = 0x4361_6c6c;

/// Each step takes the schema to the next version. A released step is never edited.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];
/// The newest format that this build knows.
pub(super) const FORMAT: usize = MIGRATIONS.len();

/// A file up to this size is checked whole at every start. In a larger one, damage is found where it is read.
const CHECKED_BYTES: u64 = 8 << 20;

/// A statement that finds the file locked tries again `TRIES` times.
pub(super) fn connect<const TRIES: i32>(path: &Path) -> Outcome<Connection> {
    let mut db =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.set_prepared_statement_cache_capacity(48);
    db.busy_handler(Some(|tries| {
        super::patience::pause();
        tries < TRIES
    }))?;
    // Until the file has proved to be ours and sound, closing must not write to it.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(db)
}

/// Makes the file ready for writing, and gives its format. The caller holds the set-up lock.
pub(super) fn prepare(db: &mut Connection, path: &Path, nodes: &Nodes) -> Outcome<usize> {
    recognise(db)?;
    if std::fs::metadata(path)?.len() <= CHECKED_BYTES {
        let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(Fault::Damaged(verdict.replace('\n', " ")));
        }
    }
    // It has to be chosen before anything is written, and choosing it again would be a write.
    if db.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? == 0 {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = ON",
    )?;
    let format = migrate(db, nodes)?;
    db.execute_batch(include_str!("usage.sql"))?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok(format)
}

/// Raises the format as far as every living process can follow, and gives it. One that could not would refuse the file
/// from then on, and never save the turns that it is running. The caller holds the set-up lock, so none is joining.
pub(super) fn migrate(db: &mut Connection, nodes: &Nodes) -> Outcome<usize> {
    let (from, to) = (recognise(db)?, nodes.common_format()?.unwrap_or(FORMAT).min(FORMAT));
    if from < to {
        let migration = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        MIGRATIONS[from..to].iter().try_for_each(|step| migration.execute_batch(step))?;
        if to > 1 {
            super::rows::index_all(&migration)?;
        }
        migration.pragma_update(None, "application_id", APPLICATION_ID)?;
        migration.pragma_update(None, "user_version", to as i64)?;
        migration.commit()?;
    }
    Ok(from.max(to))
}

/// The file's schema version, if this build can use it.
pub(super) fn recognise(db: &Connection) -> Outcome<usize> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let (application, version, objects): (i32, u32, u32) =
        db.prepare_cached(query)?.query_row([], |row| row.try_into())?;
    match (application, version as usize) {
        (0, 0) if objects == 0 => Ok(0),
        (APPLICATION_ID, found) if found <= FORMAT => Ok(found),
        (APPLICATION_ID, found) => Err(Fault::Newer { found, known: FORMAT }),
        _ => Err(Fault::Foreign),
    }
}
