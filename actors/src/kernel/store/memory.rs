//! The store that lasts as long as the process.

mod line;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use foldhash::{HashMap, HashSet};
use tokio::sync::Notify;

use self::line::Line;
use super::{
    Account, Amount, Applied, Changes, Command, DAY_MS, Filter, HOUR_MS, Holder, Session, Store, Tally, TurnRecord,
    Unattended, apply,
};
use crate::{Entry, Error, Event, NodeId, Result, SessionId, TurnId, lock, now_ms};

/// How many closed sessions stay readable.
const CLOSED_KEPT: usize = 1000;
/// The journal of a short task: accepted, started, text, usage, finished and closed.
const TASK_ENTRIES: usize = 6;
/// What an entry counts for beside its text.
const ENTRY_BYTES: usize = 128;
/// How many lines the usage record gains before it is summed up by the hour.
const TALLIES_KEPT: usize = 20_000;

/// A store that lasts as long as the process.
pub struct MemoryStore {
    node: NodeId,
    changed: Arc<Notify>,
    data: Arc<Mutex<Data>>,
}

#[derive(Default)]
struct Data {
    capacity: usize,
    sessions: HashMap<SessionId, Box<Kept>>,
    /// Sessions with unfinished turns that are not parked.
    busy: HashSet<SessionId>,
    /// Sessions with notices to deliver.
    owing: HashSet<SessionId>,
    /// When parked turns time out.
    timeouts: BTreeSet<(u64, SessionId)>,
    /// Closed sessions whose last turn has ended, oldest first.
    closed: VecDeque<SessionId>,
    /// Each session that names a parent, after that parent.
    children: BTreeSet<(SessionId, SessionId)>,
    usage: BTreeMap<Account, Amount>,
    /// How many lines of `usage` were left when it was last folded.
    folded: usize,
    nodes: HashMap<NodeId, Arc<Notify>>,
}

struct Kept {
    session: Session,
    journal: Vec<Line>,
    bytes: usize,
    turns: HashMap<TurnId, KeptTurn>,
}

#[derive(Default)]
struct KeptTurn {
    finished: Option<Arc<TurnRecord>>,
    /// The offset and journal index of each piece of its text.
    text: Vec<(u64, usize)>,
}

impl Kept {
    fn finished(&self, turn: &TurnId) -> Option<&TurnRecord> {
        self.turns.get(turn)?.finished.as_deref()
    }
}

impl MemoryStore {
    /// An empty store that refuses new sessions while `capacity` are open.
    pub fn new(capacity: usize) -> Self {
        Self::on(Arc::new(Mutex::new(Data { capacity, ..Data::default() })))
    }

    /// Another node on the same sessions.
    pub fn join(&self) -> Self {
        Self::on(self.data.clone())
    }

    fn on(data: Arc<Mutex<Data>>) -> Self {
        let (node, changed) = (NodeId::generate(), Arc::new(Notify::new()));
        lock(&data).nodes.insert(node.clone(), changed.clone());
        Self { node, changed, data }
    }

    fn read<T>(&self, id: &SessionId, read: impl FnOnce(&Kept) -> T) -> Option<T> {
        lock(&self.data).sessions.get(id).map(|kept| read(kept))
    }
}

impl Data {
    fn open(&self) -> usize {
        self.sessions.len() - self.closed.len()
    }

    fn load(&self, caller: &str) -> u32 {
        let busy = self.busy.iter().filter_map(|id| Some(&self.sessions.get(id)?.session));
        let own = busy.filter(|session| session.info.principal.as_deref().unwrap_or_default() == caller);
        own.map(|session| session.state.load()).sum()
    }

    fn forget(&mut self, id: &SessionId) -> Option<Box<Kept>> {
        let kept = self.sessions.remove(id)?;
        self.owing.remove(id);
        if let Some(parent) = kept.session.info.parent() {
            self.children.remove(&(parent.into(), id.clone()));
        }
        Some(kept)
    }

    fn tally(&mut self, tallies: &[Tally]) {
        tallies.iter().for_each(|(account, amount)| *self.usage.entry(account.clone()).or_default() += *amount);
        if self.usage.len() > self.folded + TALLIES_KEPT {
            self.usage = summed(&self.usage, HOUR_MS);
            self.folded = self.usage.len();
        }
    }

    fn save(&mut self, id: &SessionId, applied: &Applied) {
        self.tally(&applied.tallies);
        if let Some(parent) = applied.session.info.parent().filter(|_| applied.created) {
            self.children.insert((parent.into(), id.clone()));
        }
        let kept = self.sessions.entry(id.clone()).or_insert_with(|| {
            Box::new(Kept {
                session: applied.session.clone(),
                journal: Vec::with_capacity(if applied.session.info.single_turn { TASK_ENTRIES } else { 0 }),
                bytes: 0,
                turns: HashMap::default(),
            })
        });
        let state = &applied.session.state;
        let was_over = !applied.created && kept.session.state.closed && kept.session.state.open.is_empty();
        if state.owed.is_empty() {
            self.owing.remove(id);
        } else {
            self.owing.insert(id.clone());
        }
        if let Some(at) = std::mem::replace(&mut kept.session.state, state.clone()).overdue_at() {
            self.timeouts.remove(&(at, id.clone()));
        }
        self.timeouts.extend(state.overdue_at().map(|at| (at, id.clone())));
        for entry in &applied.entries {
            if let (Event::Text { offset, .. }, Some(turn)) = (&entry.event, &entry.request_id) {
                kept.turns.entry(turn.clone()).or_default().text.push((*offset, kept.journal.len()));
            }
            kept.bytes += ENTRY_BYTES + entry.event.bytes();
            kept.journal.push(entry.into());
        }
        for turn in &applied.finished {
            kept.turns.entry(turn.id.clone()).or_default().finished = Some(turn.clone());
        }
        if state.open.iter().any(|turn| !turn.parked) {
            self.busy.insert(id.clone());
            return;
        }
        self.busy.remove(id);
        if state.closed && !was_over {
            self.closed.push_back(id.clone());
        }
        if self.closed.len() > CLOSED_KEPT
            && let Some(oldest) = self.closed.pop_front()
        {
            self.forget(&oldest);
        }
    }
}

/// `tallies`, summed up over spans of so many milliseconds.
fn summed<'a>(tallies: impl IntoIterator<Item = (&'a Account, &'a Amount)>, span: u64) -> BTreeMap<Account, Amount> {
    let mut sums = BTreeMap::<_, Amount>::new();
    for (account, amount) in tallies {
        *sums.entry(Account { at: account.at - account.at % span, ..account.clone() }).or_default() += *amount;
    }
    sums
}

#[async_trait]
impl Store for MemoryStore {
    fn node(&self) -> &NodeId {
        &self.node
    }

    async fn write(&self, id: &SessionId, command: Command) -> Result<Applied> {
        let mut data = lock(&self.data);
        let kept = data.sessions.get(id);
        let earlier = command.may_repeat().and_then(|turn| kept?.finished(turn));
        let applied = apply(id, kept.map(|kept| kept.session.clone()), earlier, command, &self.node, now_ms())?;
        if applied.created && data.open() >= data.capacity {
            return Err(Error::overloaded(format!(
                "{} sessions are open (limits.maxSessions); close some with sessions_close, then try again",
                data.capacity
            )));
        }
        let owner = applied.session.info.principal.as_deref().unwrap_or_default();
        if let Some(most) = applied.most_turns.filter(|most| data.load(owner) >= *most) {
            return Err(Error::too_many_turns(most));
        }
        if applied.changed {
            data.save(id, &applied);
            data.nodes.iter().filter(|(node, _)| **node != self.node).for_each(|(_, changed)| changed.notify_one());
        }
        Ok(applied)
    }

    async fn session(&self, id: &SessionId) -> Result<Option<Session>> {
        Ok(self.read(id, |kept| kept.session.clone()))
    }

    async fn finished_turn(&self, session: &SessionId, turn: &TurnId) -> Result<Option<TurnRecord>> {
        Ok(self.read(session, |kept| kept.finished(turn).cloned()).flatten())
    }

    async fn journal(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Entry>> {
        let after = usize::try_from(after).unwrap_or(usize::MAX);
        Ok(self
            .read(session, |kept| {
                kept.journal
                    .iter()
                    .enumerate()
                    .skip(after)
                    .take(limit)
                    .map(|(index, line)| line.entry(index as u64 + 1))
                    .collect()
            })
            .unwrap_or_default())
    }

    async fn text(&self, session: &SessionId, turn: &TurnId, bytes: Range<u64>) -> Result<(u64, String)> {
        let joined = self.read(session, |kept| {
            let pieces = &kept.turns.get(turn)?.text;
            let pieces = &pieces[pieces.partition_point(|(offset, _)| *offset <= bytes.start).saturating_sub(1)..];
            let text = pieces
                .iter()
                .take_while(|(offset, _)| *offset < bytes.end)
                .filter_map(|(_, index)| kept.journal[*index].text());
            Some((pieces.first()?.0, text.collect()))
        });
        Ok(joined.flatten().unwrap_or_default())
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Session>> {
        fn key(session: &Session) -> (u64, &SessionId) {
            (session.state.last_activity_at, &session.info.id)
        }
        let data = lock(&self.data);
        let all = data.sessions.values().map(|kept| &kept.session);
        let mut found: Vec<&Session> = all.filter(|session| filter.admits(session)).collect();
        if found.len() > filter.limit {
            found.select_nth_unstable_by(filter.limit, |a, b| key(b).cmp(&key(a)));
            found.truncate(filter.limit);
        }
        found.sort_unstable_by(|a, b| key(b).cmp(&key(a)));
        Ok(found.into_iter().cloned().collect())
    }

    async fn oldest(&self, after: &(u64, SessionId), before: u64, limit: usize) -> Result<Vec<Session>> {
        let data = lock(&self.data);
        let all = data.sessions.iter().map(|(id, kept)| (kept.session.state.last_activity_at, id));
        let mut found: Vec<_> = all.filter(|key| key.0 < before && *key > (after.0, &after.1)).collect();
        if found.len() > limit {
            found.select_nth_unstable(limit);
            found.truncate(limit);
        }
        found.sort_unstable();
        Ok(found.into_iter().map(|(_, id)| data.sessions[id].session.clone()).collect())
    }

    async fn children(&self, parent: &SessionId) -> Result<Vec<Session>> {
        let data = lock(&self.data);
        let own = data.children.range((parent.clone(), "".into())..).take_while(|(of, _)| of == parent);
        Ok(own.filter_map(|(_, id)| Some(data.sessions.get(id)?.session.clone())).collect())
    }

    async fn remove(&self, session: &SessionId) -> Result<Option<u64>> {
        let mut data = lock(&self.data);
        if data.sessions.get(session).is_some_and(|kept| !kept.session.state.open.is_empty()) {
            return Ok(None);
        }
        data.closed.retain(|id| id != session);
        Ok(data.forget(session).map(|kept| kept.bytes as u64))
    }

    async fn bytes(&self) -> Result<u64> {
        Ok(lock(&self.data).sessions.values().map(|kept| kept.bytes as u64).sum())
    }

    async fn usage(&self, caller: Option<&str>, since: u64) -> Result<Vec<Tally>> {
        let is_wanted = |account: &Account| account.at >= since && caller.is_none_or(|name| name == account.caller);
        Ok(summed(lock(&self.data).usage.iter().filter(|(account, _)| is_wanted(account)), DAY_MS)
            .into_iter()
            .collect())
    }

    async fn cost(&self, caller: &str, since: u64) -> Result<f64> {
        let first = Account { caller: caller.to_owned(), at: since, agent_id: String::new(), model: String::new() };
        let data = lock(&self.data);
        let own = data.usage.range(first..).take_while(|(account, _)| account.caller == caller);
        Ok(own.map(|(_, amount)| amount.cost_usd).sum())
    }

    async fn load(&self, caller: &str) -> Result<u32> {
        Ok(lock(&self.data).load(caller))
    }

    async fn unattended(&self) -> Result<Vec<Unattended>> {
        let data = lock(&self.data);
        let holder = |turn: &TurnRecord| match &turn.holder {
            _ if turn.parked => None,
            Some(node) if *node != self.node && data.nodes.contains_key(node) => None,
            node => Some(node.clone().map_or(Holder::Nobody, Holder::Node)),
        };
        let busy = data.busy.iter().flat_map(|id| {
            let open = data.sessions.get(id).into_iter().flat_map(|kept| &kept.session.state.open);
            open.filter_map(holder).collect::<HashSet<_>>().into_iter().map(move |holder| (id, holder))
        });
        let now = now_ms();
        let overdue = data.timeouts.iter().take_while(|(at, _)| *at <= now).map(|(_, id)| (id, Holder::Overdue));
        let found = |(id, holder): (&SessionId, Holder)| {
            let agent_id = data.sessions.get(id)?.session.info.agent_id.clone();
            Some(Unattended { session: id.clone(), agent_id, holder })
        };
        Ok(busy.chain(overdue).filter_map(found).collect())
    }

    async fn owing(&self, limit: usize) -> Result<Vec<Session>> {
        let data = lock(&self.data);
        Ok(data.owing.iter().filter_map(|id| Some(data.sessions.get(id)?.session.clone())).take(limit).collect())
    }

    async fn lives(&self, node: &NodeId) -> Result<bool> {
        Ok(lock(&self.data).nodes.contains_key(node))
    }

    async fn changes(&self) -> Changes {
        self.changed.notified().await;
        Changes::Unknown
    }

    fn resident(&self) -> Option<usize> {
        Some(lock(&self.data).open())
    }

    async fn close(&self) {
        lock(&self.data).nodes.remove(&self.node);
    }
}
