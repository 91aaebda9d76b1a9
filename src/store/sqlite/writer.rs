//! The one thread that writes. Commands that arrive during a commit share the next one, and so share its sync.

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use callboard_actors::{
    now_ms,
    store::{Applied, Command, apply},
};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::{
    Shared,
    fault::{Fault, Outcome},
    nodes::Alive,
    rows, schema,
};
use crate::platform::files::private_file;
use crate::{Result, SessionId};

/// The most commands in one transaction, so that other processes get their turn at the lock.
const BATCH: usize = 256;
/// How often an idle writer looks for other processes' writes.
const POLL: Duration = Duration::from_millis(50);
/// How often a store that failed is tried again, when no command does it.
const PROBE: Duration = Duration::from_secs(5);
/// Past this many new entries, the sessions that they belong to are not looked up.
const MAX_LOOKUP: i64 = 10_000;

pub(super) enum Job {
    Open(oneshot::Sender<Result<()>>),
    Write(SessionId, Command, oneshot::Sender<Result<Applied>>),
    Remove(SessionId, oneshot::Sender<Result<bool>>),
}

/// Answers a job, given how its transaction ended.
type Answer = Box<dyn FnOnce(&Result<()>)>;

struct Open {
    db: Connection,
    /// SQLite's count of other connections' commits, and the last journal position, when last looked at.
    seen: (i64, i64),
    _alive: Alive,
}

pub(super) fn run(shared: &Arc<Shared>, jobs: &Receiver<Job>) {
    let (mut open, mut tried) = (None, Instant::now());
    loop {
        match jobs.recv_timeout(POLL) {
            Ok(first) => {
                commit(shared, &mut open, std::iter::once(first).chain(jobs.try_iter().take(BATCH - 1)).collect());
                tried = Instant::now();
            }
            Err(RecvTimeoutError::Timeout) if shared.is_faulty() && tried.elapsed() > PROBE => {
                let _ = shared.note(connected(shared, &mut open).and_then(|open| probe(&open.db)));
                tried = Instant::now();
            }
            // A failure here shows again in the next read or write.
            Err(RecvTimeoutError::Timeout) => drop(open.as_mut().map(|open| look(shared, &open.db, &mut open.seen))),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    if let Some(Open { db, .. }) = open.filter(|_| shared.refusal().is_some()) {
        let _ = db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }
}

fn connected<'a>(shared: &Shared, open: &'a mut Option<Open>) -> Outcome<&'a mut Open> {
    if let Some(refusal) = shared.refusal() {
        return Err(refusal);
    }
    if let Some(open) = open {
        return Ok(open);
    }
    let _setup = shared.nodes.lock_setup()?;
    // SQLite would create it readable by all. An existing file is not opened here, since closing any descriptor of it
    // drops the locks of this process's other connections.
    match private_file().create_new(true).open(&shared.path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let mut db = schema::connect(&shared.path)?;
    schema::prepare(&mut db, &shared.path)?;
    let seen = (data_version(&db)?, rows::last_position(&db)?);
    let alive = shared.nodes.join(&shared.node)?;
    shared.set_open();
    Ok(open.insert(Open { db, seen, _alive: alive }))
}

fn data_version(db: &Connection) -> Outcome<i64> {
    Ok(db.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?)
}

/// Reports the sessions that other processes have written since the last look.
fn look(shared: &Shared, db: &Connection, seen: &mut (i64, i64)) -> Outcome<()> {
    let version = data_version(db)?;
    if version != seen.0 {
        // A newer Callboard may have migrated the file under us.
        schema::recognise(db)?;
        let last = rows::last_position(db)?;
        let few = last - seen.1 <= MAX_LOOKUP;
        shared.changed(if few { Some(rows::changed_sessions(db, seen.1 + 1..last + 1)?) } else { None });
        *seen = (version, last);
    }
    Ok(())
}

fn commit(shared: &Shared, open: &mut Option<Open>, jobs: Vec<Job>) {
    let (mut jobs, mut answers) = (jobs.into_iter(), Vec::new());
    let mut transact = || -> Outcome<bool> {
        let Open { db, seen, .. } = connected(shared, open)?;
        let before = db.total_changes();
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        look(shared, &transaction, seen)?;
        jobs.try_for_each(|job| job.run(shared, &transaction, &mut answers))?;
        let last = rows::last_position(&transaction)?;
        transaction.commit()?;
        seen.1 = last;
        Ok(db.total_changes() != before)
    };
    let result = match transact() {
        // A transaction that wrote nothing does not show that the disk has room.
        Ok(false) => Ok(()),
        result => shared.note(result.map(drop)),
    };
    answers.into_iter().for_each(|answer| answer(&result));
    if let Err(error) = result {
        jobs.for_each(|job| job.refuse(error.clone()));
    }
}

impl Job {
    /// Fails only for what spoils the whole transaction.
    fn run(self, shared: &Shared, db: &Connection, answers: &mut Vec<Answer>) -> Outcome<()> {
        match self {
            Self::Open(reply) => defer(reply, Ok(Ok(())), answers),
            Self::Write(id, command, reply) => defer(reply, write(shared, db, &id, command), answers),
            Self::Remove(id, reply) => defer(reply, rows::remove(db, &id).map(Ok), answers),
        }
    }

    fn refuse(self, error: crate::Error) {
        match self {
            Self::Open(reply) => drop(reply.send(Err(error))),
            Self::Write(_, _, reply) => drop(reply.send(Err(error))),
            Self::Remove(_, reply) => drop(reply.send(Err(error))),
        }
    }
}

/// Holds a job's result back until the commit.
fn defer<T: 'static>(
    reply: oneshot::Sender<Result<T>>,
    done: Outcome<Result<T>>,
    answers: &mut Vec<Answer>,
) -> Outcome<()> {
    let (result, fault) = match done {
        Ok(result) => (Some(result), Ok(())),
        Err(fault) => (None, Err(fault)),
    };
    answers.push(Box::new(move |committed| {
        if let Some(result) = committed.clone().err().map(Err).or(result) {
            let _ = reply.send(result);
        }
    }));
    fault
}

/// The inner error is the command's own, and comes before anything is written.
fn write(shared: &Shared, db: &Connection, id: &SessionId, command: Command) -> Outcome<Result<Applied>> {
    let decide = || -> Outcome<_> {
        let (key, stored) = rows::session(db, id)?.unzip();
        let earlier = command.may_repeat().map(|turn| rows::finished_turn(db, id, turn)).transpose()?.flatten();
        Ok((key, apply(id, stored, earlier.as_ref(), command, &shared.node, now_ms())?))
    };
    match decide() {
        Ok((key, applied)) if applied.changed => rows::save(db, key, &applied).map(|()| Ok(applied)),
        Ok((_, applied)) => Ok(Ok(applied)),
        Err(Fault::Other(error)) => Ok(Err(error)),
        Err(fault) => Err(fault),
    }
}

fn probe(db: &Connection) -> Outcome<()> {
    Ok(db.execute_batch("INSERT INTO probe VALUES (zeroblob(1048576)); DELETE FROM probe")?)
}
