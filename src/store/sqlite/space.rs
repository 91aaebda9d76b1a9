//! Erasing removed sessions, and giving their space back.
//!
//! A deletion overwrites what it deletes, in the log. The old pages stay in the file and earlier in the log until a
//! checkpoint has copied the one over the other and cut the log off. Free pages are cut off the file before that.

use std::{sync::atomic::Ordering, time::Duration};

use callboard_actors::store::{Reclaim, failure};
use rusqlite::Connection;
use tokio::time::{Instant, sleep};

use super::{Shared, SqliteStore, fault::Outcome, writer::Job};
use crate::Result;

/// Pages that one step gives back. It writes 2 MiB at most, which fits the space that is kept for a full disk.
const STEP_PAGES: u64 = 256;
/// The most that is rewritten while turns may be waiting. It takes a fraction of a second.
const REWRITTEN_BYTES: u64 = 32 << 20;
/// How long another program may keep the log from being emptied, and the pause between two attempts.
const LOG_PATIENCE: Duration = Duration::from_secs(5);
const LOG_RETRY: Duration = Duration::from_millis(200);
/// The value of `auto_vacuum` in a file that can be shrunk in steps.
const INCREMENTAL: u64 = 2;

fn pragma(db: &Connection, name: &str) -> Outcome<u64> {
    Ok(db.pragma_query_value(None, name, |row| row.get::<_, i64>(0))?.unsigned_abs())
}

pub(super) fn used_bytes(db: &Connection) -> Outcome<u64> {
    let sql = "SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    Ok(db.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0))?.unsigned_abs())
}

/// Whether the file can be shrunk in steps. One that an earlier release made has to be rewritten once for that.
fn convert(shared: &Shared, db: &Connection, how: Reclaim) -> Outcome<bool> {
    if pragma(db, "auto_vacuum")? == INCREMENTAL {
        return Ok(true);
    }
    let is_unused = || Outcome::Ok(shared.nodes.living()? <= 1 && super::rows::held(db)?.is_empty());
    let used = used_bytes(db)?;
    // It is written twice: to a temporary file, and to the log.
    let has_room = crate::platform::disk::free_bytes(&shared.path).is_none_or(|free| free > used.saturating_mul(3));
    if !has_room || (used > REWRITTEN_BYTES && !(how == Reclaim::Asked && is_unused()?)) {
        return Ok(false);
    }
    shared.patiently(|| Ok(db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")?)).map(|()| true)
}

/// Gives back some free pages, and says how many are left.
fn shrink(shared: &Shared, db: &Connection) -> Outcome<u64> {
    shared.patiently(|| {
        // Each row that is asked for frees one page.
        let mut vacuum = db.prepare(&format!("PRAGMA incremental_vacuum({STEP_PAGES})"))?;
        let mut pages = vacuum.query([])?;
        while pages.next()?.is_some() {}
        Ok(())
    })?;
    if shared.is_cramped.load(Ordering::Relaxed) {
        empty_log(db)?;
    }
    pragma(db, "freelist_count")
}

/// Says whether it could. Whoever reads an older state of the file keeps it from that.
fn empty_log(db: &Connection) -> Outcome<bool> {
    Ok(!db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))?)
}

impl SqliteStore {
    /// Has the writer do `work` between two of its transactions.
    pub(super) async fn chore<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared, &Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let job = |reply: tokio::sync::oneshot::Sender<Result<T>>| {
            Job::Chore(Box::new(move |open| {
                let done = |(shared, db): (&Shared, _)| work(shared, db).map_err(|fault| fault.explain(&shared.path));
                let _ = reply.send(open.and_then(done));
            }))
        };
        self.writer.ask(job).await
    }

    pub(super) async fn give_back(&self, how: Reclaim) -> Result<Option<String>> {
        // First too, since on a full disk the log has the room that the other steps need.
        self.chore(|_, db| empty_log(db)).await?;
        let can_shrink = self.chore(move |shared, db| convert(shared, db, how)).await?;
        let mut left = u64::MAX;
        while can_shrink && left > 0 {
            // Others may free pages as fast as this gives them back. Those are theirs to deal with.
            left = self.chore(shrink).await?.min(left.saturating_sub(STEP_PAGES));
        }
        let (deadline, path) = (Instant::now() + LOG_PATIENCE, self.shared.path.display());
        while !self.chore(|_, db| empty_log(db)).await? {
            if Instant::now() > deadline {
                return Err(failure(format!(
                    "another program is reading the store {path}, which keeps old text in it; when that has ended, \
                     `callboard sessions prune` erases it"
                )));
            }
            sleep(LOG_RETRY).await;
        }
        self.shared.is_cramped.store(false, Ordering::Relaxed);
        Ok((!can_shrink).then(|| {
            format!(
                "the store {path} is from an earlier release, and does not shrink until it has been rewritten; with its \
                 servers stopped and three times its size free, run `callboard sessions prune` once"
            )
        }))
    }
}
