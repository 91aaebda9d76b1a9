//! The account of what an agent with built-in tools did in one turn, which becomes its receipt.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::{
    Decision, PermissionRequest, Result, Turn,
    agents::receipt::{self, Account, Disk, Snapshot},
    lock,
};

/// Calls that one turn keeps track of.
const MAX_TRACKED: usize = 10_000;

/// If it is dropped before [`Ledger::issue`], as on a cancel, the receipt is issued by a task of `late`.
pub(super) struct Ledger {
    turn: Turn,
    started: Instant,
    before: Option<Arc<dyn Snapshot>>,
    calls: Mutex<Vec<Entry>>,
    late: Option<TaskTracker>,
}

/// One call's line in the ledger. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Entry(Arc<Mutex<Call>>);

#[derive(Default)]
struct Call {
    title: String,
    kind: String,
    has_failed: Option<bool>,
    /// Its requests, each with whether it was granted, once it is decided.
    requests: Vec<(Value, Option<bool>)>,
}

impl Entry {
    /// Has the session's policy decide `request`, which also gives the call a better title.
    pub async fn judge(&self, turn: &Turn, request: PermissionRequest) -> Result<Decision> {
        let (title, kind) = (request.permission().title.clone(), request.permission().kind.clone());
        let place = {
            let mut call = lock(&self.0);
            call.requests.push((receipt::summary(&title, &kind), None));
            call.title = title;
            call.requests.len() - 1
        };
        let decision = turn.judge(request).await?;
        let (summary, is_granted) = &mut lock(&self.0).requests[place];
        decision.rule.iter().for_each(|rule| summary["rule"] = rule.as_str().into());
        *is_granted = Some(decision.allow);
        Ok(decision)
    }

    pub fn end(&self, has_failed: bool) {
        lock(&self.0).has_failed = Some(has_failed);
    }
}

impl Ledger {
    pub async fn open(turn: &Turn, disk: Option<Arc<dyn Disk>>, late: &TaskTracker) -> Self {
        let before = receipt::snapshot(turn, disk.as_deref()).await;
        Self { turn: turn.clone(), started: Instant::now(), before, calls: Mutex::default(), late: Some(late.clone()) }
    }

    pub fn enter(&self, title: &str, kind: &str) -> Entry {
        let entry = Entry(Arc::new(Mutex::new(Call { title: title.into(), kind: kind.into(), ..Call::default() })));
        let mut calls = lock(&self.calls);
        if calls.len() < MAX_TRACKED {
            calls.push(entry.clone());
        }
        entry
    }

    pub async fn issue(mut self) {
        self.account().issue(&self.turn, self.before.clone()).await;
        self.late = None;
    }

    fn account(&self) -> Account {
        let mut account = Account::since(self.started);
        for entry in &*lock(&self.calls) {
            let Call { title, kind, has_failed, requests } = &*lock(&entry.0);
            let mut summary = receipt::summary(title, kind);
            summary["status"] =
                has_failed.map_or("unfinished", |failed| if failed { "failed" } else { "completed" }).into();
            account.calls.push(summary);
            for (request, is_granted) in requests {
                let list = match is_granted {
                    Some(true) => &mut account.granted,
                    Some(false) => &mut account.denied,
                    None => &mut account.withdrawn,
                };
                list.push(request.clone());
            }
        }
        account
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        let (Some(late), Ok(tokio)) = (self.late.take(), tokio::runtime::Handle::try_current()) else { return };
        let (account, turn, before) = (self.account(), self.turn.clone(), self.before.take());
        late.spawn_on(async move { account.issue(&turn, before).await }, &tokio);
    }
}
