//! A write: load the session, apply the command, and save the result if nobody wrote in between.

use std::{
    collections::{HashMap, HashSet},
    sync::Mutex,
    time::Duration,
};

use callboard_actors::{
    lock,
    store::{Applied, Command, Holder, Session, Unattended, apply},
};
use tokio::time::{Instant, sleep};

use super::{
    Shared,
    database::DEADLINE,
    fault::{Fault, Outcome},
    rows::{self, Guard, Saved, Stored},
};
use crate::{Error, SessionId};

/// The longest wait, in milliseconds, before a write that lost to another is tried again.
const MAX_BACKOFF_MS: u64 = 32;
/// The range of the wait, in milliseconds, before an append that the database did not answer is sent again.
const APPEND_RETRY_MS: std::ops::Range<u64> = 100..400;

/// The sessions in which this node knows that it holds a turn, as it last wrote them and when. The next write starts
/// from that copy, which saves a read unless another node has written.
#[derive(Default)]
pub(super) struct Held(Mutex<HashMap<SessionId, (Stored, Instant)>>);

impl Held {
    pub fn get(&self, id: &SessionId) -> Option<Stored> {
        lock(&self.0).get(id).map(|(stored, _)| stored.clone())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Right {
    Lease,
    /// The node is giving up its own turns, to be allowed a new lease.
    Surrender,
}

impl Shared {
    pub(super) async fn write(&self, id: &SessionId, command: Command) -> Outcome<Applied> {
        let mut in_doubt = false;
        let result = loop {
            let result = self.write_as(Right::Lease, id, &command).await;
            if matches!(result, Err(Fault::Away(_) | Fault::Refused(_) | Fault::Lapsed)) {
                lock(&self.held.0).remove(id);
            }
            let away = matches!(result, Err(Fault::Away(_)));
            in_doubt |= away;
            // A repeated append adds nothing twice, so a running turn can sit out an outage for as long as its lease.
            if !(away && matches!(command, Command::Append { .. }) && self.lease.is_valid()) {
                break result;
            }
            sleep(Duration::from_millis(fastrand::u64(APPEND_RETRY_MS))).await;
        };
        if in_doubt {
            self.feed.may_have_written(id);
        }
        result
    }

    /// Does to this node's turns what the others do to a dead node's.
    pub(super) async fn surrender(&self) -> Outcome<()> {
        for turn in rows::unattended(&self.db, &self.node, 0).await? {
            if turn.holder == Holder::Node(self.node.clone()) {
                self.write_as(Right::Surrender, &turn.session, &Command::Release(self.node.clone())).await?;
            }
        }
        Ok(())
    }

    async fn write_as(&self, right: Right, id: &SessionId, command: &Command) -> Outcome<Applied> {
        // A guess is only believed if the database then accepts the write.
        let mut guess = match self.held.get(id) {
            Some(stored) => command.may_repeat().is_none().then_some(Some(stored)),
            None => command.creates().map(|_| None),
        };
        let (deadline, mut backoff_ms) = (Instant::now() + DEADLINE, 1);
        loop {
            if right == Right::Lease && !self.lease.is_valid() {
                return Err(Fault::Lapsed);
            }
            let guessed = guess.is_some();
            let (stored, earlier) = match guess.take() {
                Some(stored) => (stored, None),
                None => rows::load(&self.db, id, command.may_repeat()).await?,
            };
            let row = stored.as_ref().map(|stored| (stored.key, stored.session.state.version));
            let before = stored.as_ref().map(|stored| stored.session.clone());
            let applied = match apply(id, before, earlier.as_ref(), command.clone(), &self.node, self.lease.now()) {
                Ok(applied) if applied.changed => applied,
                _ if guessed => continue,
                unchanged => {
                    let applied = unchanged?;
                    stored.into_iter().for_each(|stored| self.remember(stored));
                    return Ok(applied);
                }
            };
            let guard = match (right, command) {
                (Right::Surrender, _) => Guard { row, living: None, dead: None },
                (Right::Lease, Command::Release(dead)) if *dead != self.node => {
                    Guard { row, living: Some(&self.node), dead: Some(dead) }
                }
                (Right::Lease, _) => Guard { row, living: Some(&self.node), dead: None },
            };
            match (rows::save(&self.db, self, guard, &applied).await?, stored) {
                (Saved::As(key), before) => {
                    self.remember(Stored { key, session: applied.session.clone() });
                    self.tell_of(&applied.session, before.as_ref().map(|before| &before.session));
                    return Ok(applied);
                }
                (Saved::Lapsed, _) => return Err(Fault::Lapsed),
                // It gave up its old turns before it came back, so what it holds now is new.
                (Saved::Revived, Some(Stored { session, .. })) if !guessed => {
                    return Ok(Applied::nothing(session));
                }
                // After the guess, since the session may be there with this very turn, which a repeat then joins.
                _ if guessed => {}
                (Saved::Full, _) => return Err(Error::too_many_turns(applied.most_turns.unwrap_or_default()).into()),
                _ if Instant::now() > deadline => return Err(Fault::Away(format!("session {id} stays locked"))),
                _ => {
                    sleep(Duration::from_millis(fastrand::u64(..=backoff_ms))).await;
                    backoff_ms = MAX_BACKOFF_MS.min(backoff_ms * 2);
                }
            }
        }
    }

    /// Has the others woken for a write, at once if it concerns a turn that is not this node's.
    pub(super) fn tell_of(&self, after: &Session, before: Option<&Session>) {
        let mut turns = before.into_iter().chain([after]).flat_map(|session| &session.state.open);
        // Nodes of the first format never say that they follow a session.
        self.feed.wrote(self.is_format_1() || turns.any(|turn| turn.holder.as_ref() != Some(&self.node)));
    }

    pub(super) fn remember(&self, stored: Stored) {
        let (id, mut held) = (stored.session.info.id.clone(), lock(&self.held.0));
        if stored.session.state.open.iter().any(|turn| !turn.parked && turn.holder.as_ref() == Some(&self.node)) {
            held.insert(id, (stored, Instant::now()));
        } else {
            held.remove(&id);
        }
    }

    /// It also forgets the copies of sessions in which others have ended this node's turns.
    pub(super) async fn unattended(&self) -> Outcome<Vec<Unattended>> {
        let (asked, me) = (Instant::now(), Holder::Node(self.node.clone()));
        let turns = rows::unattended(&self.db, &self.node, self.lease.now()).await?;
        let mine: HashSet<_> = turns.iter().filter(|turn| turn.holder == me).map(|turn| &turn.session).collect();
        lock(&self.held.0).retain(|id, (_, written)| *written >= asked || mine.contains(id));
        Ok(turns)
    }
}
