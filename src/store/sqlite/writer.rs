//! The one thread that writes. Commands that arrive during a commit share the next one, and so share its sync.

use std::{
    sync::{
        atomic::Ordering,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use callboard_actors::{
    lock, now_ms,
    store::{Applied, Command, Session, apply},
};
use foldhash::HashMap;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use super::{
    Shared,
    fault::{Fault, Outcome},
    patience,
    rows::{self, Key},
    schema, usage,
};
use crate::{
    Error, Result, SessionId,
    platform::{disk, files::private_file},
};

/// The most jobs in one transaction, so that other processes get their turn at the lock.
const BATCH: usize = 256;
/// How often an idle writer looks for other processes' writes.
const POLL: Duration = Duration::from_millis(50);
/// How often a store that failed is tried again, when no command does it.
const PROBE: Duration = Duration::from_secs(2);
/// What SQLite needs of a full disk to open a file: the index of its log.
const OPENING_BYTES: u64 = 128 << 10;
/// How often a file of an older format is checked for the processes that keep it so.
const MIGRATION_RETRY: Duration = Duration::from_millis(500);

pub(super) enum Job {
    Open(oneshot::Sender<Result<()>>),
    Write(SessionId, Command, oneshot::Sender<Result<Applied>>),
    WriteTogether(Vec<(SessionId, Command)>, oneshot::Sender<Result<Vec<Option<Applied>>>>),
    Remove(SessionId, oneshot::Sender<Result<Option<u64>>>),
    Chore(Chore),
}

/// Work that cannot be a part of a transaction, and is done right after one.
type Chore = Box<dyn FnOnce(Result<(&Shared, &Connection)>) + Send>;

/// Answers a job, given how its transaction ended.
type Answer = Box<dyn FnOnce(&Result<()>)>;

struct Open {
    db: Connection,
    known: Known,
}

/// What the writer knew of the file when it last looked.
struct Known {
    /// SQLite's count of other connections' commits.
    version: i64,
    last_change: i64,
    /// Sessions with unfinished turns, as this writer left them. Their next write need not read them.
    busy: HashMap<SessionId, (Key, Session)>,
}

/// A transaction under way.
struct Batch<'a> {
    shared: &'a Shared,
    db: &'a Connection,
    known: &'a mut Known,
    changed: Vec<Key>,
    chores: &'a mut Vec<Chore>,
}

pub(super) fn run(shared: &Shared, jobs: Receiver<Job>) {
    let (mut open, mut tried, mut migrated) = (None::<Open>, Instant::now(), Instant::now());
    // A writer that takes the place of a dead one has to look for the others' writes even if it is given no job.
    if shared.is_open() {
        let _ = shared.note(connected(shared, &mut open).map(|_| shared.changed(None)));
    }
    loop {
        if let Some(open) =
            open.as_mut().filter(|_| shared.format() < schema::FORMAT && migrated.elapsed() > MIGRATION_RETRY)
        {
            // A failure here shows again in the next write.
            let _ = migrate(shared, &mut open.db);
            migrated = Instant::now();
        }
        match jobs.recv_timeout(POLL) {
            Ok(first) => {
                commit(shared, &mut open, std::iter::once(first).chain(jobs.try_iter().take(BATCH - 1)));
                tried = Instant::now();
            }
            Err(RecvTimeoutError::Timeout) if shared.is_faulty() && tried.elapsed() > PROBE => {
                let _ = shared.note(connected(shared, &mut open).and_then(|open| probe(shared, &open.db)));
                tried = Instant::now();
            }
            // A failure here shows again in the next read or write.
            Err(RecvTimeoutError::Timeout) => drop(open.as_mut().map(|open| look(shared, &open.db, &mut open.known))),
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
    if shared.is_gone() {
        return Err(Fault::Gone);
    }
    let set_up = || shared.patiently(|| set_up(shared));
    match open {
        Some(open) => Ok(open),
        None => Ok(open.insert(match set_up() {
            Err(Fault::Unwritable(_)) if shared.nodes.reserve().give(OPENING_BYTES) => set_up()?,
            opened => opened?,
        })),
    }
}

fn set_up(shared: &Shared) -> Outcome<Open> {
    let _setup = shared.nodes.lock_setup()?;
    // SQLite would create it readable by all. An existing file is not opened here, since closing any descriptor of it
    // drops the locks of this process's other connections.
    match private_file().create_new(true).open(&shared.path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let mut db = schema::connect::<{ patience::TRIES }>(&shared.path)?;
    shared.format.store(schema::prepare(&mut db, &shared.path, &shared.nodes)?, Ordering::Relaxed);
    let known = Known { version: data_version(&db)?, last_change: rows::last_change(&db)?, busy: HashMap::default() };
    if !shared.is_open() {
        *lock(&shared.alive) = Some(shared.nodes.join(&shared.node, schema::FORMAT)?);
        *lock(&shared.fault) = None;
        shared.identity.get_or_init(|| disk::identity(&shared.path).unwrap_or_default());
        shared.network.get_or_init(|| disk::network_file_system(&shared.path));
        // A disk with no room for it still has a store that can be read.
        let _ = shared.nodes.reserve().fill();
    }
    Ok(Open { db, known })
}

fn migrate(shared: &Shared, db: &mut Connection) -> Outcome<()> {
    if shared.nodes.common_format()? > Some(shared.format()) {
        let _setup = shared.nodes.lock_setup()?;
        shared.format.store(schema::migrate(db, &shared.nodes)?, Ordering::Relaxed);
    }
    Ok(())
}

fn data_version(db: &Connection) -> Outcome<i64> {
    Ok(db.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?)
}

/// Reports the sessions that other processes have written since the last look.
fn look(shared: &Shared, db: &Connection, known: &mut Known) -> Outcome<()> {
    let version = data_version(db)?;
    if version != known.version {
        known.busy.clear();
        // Another process may have migrated the file under us.
        shared.format.store(schema::recognise(db)?, Ordering::Relaxed);
        let last = rows::last_change(db)?;
        shared.changed(rows::changed_sessions(db, known.last_change, last)?);
        (known.version, known.last_change) = (version, last);
    }
    Ok(())
}

fn commit(shared: &Shared, open: &mut Option<Open>, mut jobs: impl Iterator<Item = Job>) {
    let (mut answers, mut chores) = (Vec::new(), Vec::new());
    let mut transact = || -> Outcome<bool> {
        let Open { db, known, .. } = connected(shared, open)?;
        let db = &*db;
        let before = db.total_changes();
        let transaction = shared.patiently(|| Ok(Transaction::new_unchecked(db, TransactionBehavior::Immediate)?))?;
        look(shared, &transaction, known)?;
        let mut batch = Batch { shared, db: &transaction, known, changed: Vec::new(), chores: &mut chores };
        jobs.try_for_each(|job| job.run(&mut batch, &mut answers))?;
        let Batch { changed, .. } = batch;
        let last = if changed.is_empty() { known.last_change } else { rows::announce(&transaction, &changed)? };
        transaction.commit()?;
        known.last_change = last;
        Ok(db.total_changes() != before)
    };
    let result = match transact() {
        // A transaction that wrote nothing does not show that the disk has room.
        Ok(false) if !shared.is_held() => Ok(()),
        result => shared.note(result.map(drop)),
    };
    if let Err(error) = &result {
        open.iter_mut().for_each(|open| open.known.busy.clear());
        // All are taken before any is answered. A caller that cures the cause and tries again must not get the old error.
        Vec::from_iter(jobs).into_iter().for_each(|job| job.refuse(error.clone()));
    }
    answers.into_iter().for_each(|answer| answer(&result));
    for chore in chores {
        chore(connected(shared, open).map(|open| (shared, &open.db)).map_err(|fault| fault.explain(&shared.path)));
    }
}

impl Job {
    /// Fails only for what spoils the whole transaction.
    fn run(self, batch: &mut Batch<'_>, answers: &mut Vec<Answer>) -> Outcome<()> {
        match self {
            Self::Open(reply) => defer(reply, Ok(Ok(())), answers),
            Self::Write(id, command, reply) => defer(reply, batch.write(id, command), answers),
            Self::WriteTogether(writes, reply) => {
                let results: Outcome<_> =
                    writes.into_iter().map(|(id, command)| batch.write(id, command).map(Result::ok)).collect();
                defer(reply, results.map(Ok), answers)
            }
            Self::Remove(id, reply) => defer(reply, batch.remove(&id).map(Ok), answers),
            Self::Chore(chore) => {
                batch.chores.push(chore);
                Ok(())
            }
        }
    }

    fn refuse(self, error: Error) {
        match self {
            Self::Open(reply) => drop(reply.send(Err(error))),
            Self::Write(_, _, reply) => drop(reply.send(Err(error))),
            Self::WriteTogether(_, reply) => drop(reply.send(Err(error))),
            Self::Remove(_, reply) => drop(reply.send(Err(error))),
            Self::Chore(chore) => chore(Err(error)),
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

impl Batch<'_> {
    fn remove(&self, id: &SessionId) -> Outcome<Option<u64>> {
        if !self.shared.is_cramped.load(Ordering::Relaxed) {
            return rows::remove(self.db, id);
        }
        // Overwriting a session takes as much room in the log as it has in the file. Its pages are cut off instead.
        self.db.pragma_update(None, "secure_delete", "FAST")?;
        let removed = rows::remove(self.db, id);
        self.db.pragma_update(None, "secure_delete", "ON")?;
        removed
    }

    /// The inner error is the command's own, and comes before anything is written.
    fn write(&mut self, id: SessionId, command: Command) -> Outcome<Result<Applied>> {
        let decide = || -> Outcome<_> {
            let stored = self.known.busy.remove(&id).map_or_else(|| rows::session(self.db, &id), |kept| Ok(Some(kept)));
            let (key, stored) = stored?.unzip();
            let earlier =
                command.may_repeat().map(|turn| rows::finished_turn(self.db, &id, turn)).transpose()?.flatten();
            let applied = apply(&id, stored, earlier.as_ref(), command, &self.shared.node, now_ms())?;
            if let Some(most) = applied.most_turns
                && usage::load(self.db, applied.session.info.principal.as_deref().unwrap_or_default())? >= most
            {
                return Err(Error::too_many_turns(most).into());
            }
            Ok((key, applied))
        };
        match decide() {
            Ok((key, applied)) if applied.changed => {
                let key = rows::save(self.db, key, &applied, self.shared.format() > 1)?;
                self.changed.push(key);
                if applied.session.state.open.iter().any(|turn| !turn.parked) {
                    self.known.busy.insert(id, (key, applied.session.clone()));
                }
                Ok(Ok(applied))
            }
            Ok((_, applied)) => Ok(Ok(applied)),
            Err(Fault::Other(error)) => Ok(Err(error)),
            Err(fault) => Err(fault),
        }
    }
}

fn probe(shared: &Shared, db: &Connection) -> Outcome<()> {
    db.execute_batch("INSERT INTO probe VALUES (zeroblob(1048576)); DELETE FROM probe")?;
    let _ = shared.nodes.reserve().fill();
    Ok(())
}
