//! The test suite that every store must pass. [`cases!`] makes a test of each case.

use std::{sync::Arc, time::Duration};

use callboard::{
    Builder, Event, Result, Runtime, SessionId, SessionInfo, StopReason, ToolCall, TurnId, TurnInput, async_trait,
    store::SqliteStore,
};
use callboard_actors::{
    Occasion, Outcome, Subscription, now_ms,
    store::{
        Applied, Changes, Claim, Command, Filter, Holder, MemoryStore, Pause, Posting, SessionStatus, Store,
        Submission, Taker, Unattended,
    },
};
use futures::future::join_all;
use serde_json::{from_value, json};

pub use super::{removal::*, spending::*};

/// An empty store.
#[async_trait]
pub trait Backend: Sync {
    /// A new node on it.
    async fn node(&self) -> Box<dyn Store>;

    /// A runtime on a new node.
    async fn start(&self, builder: Builder) -> Runtime;
}

/// Defines the contract's tests. `$backend` is an expression, which may await, that gives a fresh [`Backend`].
macro_rules! cases {
    ($backend:expr $(, #[$attribute:meta])*) => {
        $crate::store::contract::cases!(@cases [$(#[$attribute])*] $backend;
            any_text_and_json_come_back_unchanged
            prompts_run_in_order_each_on_the_node_that_holds_it
            a_refused_command_changes_nothing
            a_repeated_key_joins_the_first_turn
            a_turn_has_one_outcome_and_a_repeated_write_adds_nothing
            writes_made_together_are_as_if_each_was_made_alone
            any_node_cancels_and_decides
            a_dead_nodes_turns_are_interrupted_or_adopted
            a_resumable_turn_keeps_its_gate_and_is_given_up_if_it_keeps_killing_nodes
            a_parked_turn_is_left_alone_until_it_is_decided_or_overdue
            a_session_stays_on_the_machine_that_first_took_it
            racing_nodes_leave_a_journal_without_gaps
            text_is_read_by_range
            lists_filter_and_page_newest_first
            lists_are_filtered_by_what_each_write_leaves
            a_notice_is_stored_with_its_event_and_one_node_gets_to_send_it
            only_an_idle_session_is_removed
            usage_is_tallied_once_through_a_repeated_write_a_death_and_a_late_answer
            a_node_hears_of_anothers_write
            usage_counts_children_once_and_outlives_sessions_and_nodes
            a_days_quota_holds_on_every_node_and_counts_children
            running_turns_share_what_is_left_of_a_quota
            racing_nodes_admit_only_as_many_turns_as_the_quota_allows
            children_wait_for_room_under_their_callers_quota
            the_journal_says_who_prompted_decided_cancelled_and_closed
            removal_takes_every_descendant_and_nothing_that_only_claims_to_be_one
            pruning_leaves_what_is_running_waiting_unapplied_or_followed_up
            a_prompt_that_races_with_pruning_is_refused_or_answered
            retention_removes_the_oldest_until_the_store_fits_and_then_by_age
        );
    };
    (@cases $attributes:tt $backend:expr; $($case:ident)*) => {
        $($crate::store::contract::cases!(@case $attributes $backend; $case);)*
    };
    (@case [$($attribute:tt)*] $backend:expr; $case:ident) => {
        #[tokio::test]
        $($attribute)*
        async fn $case() {
            $crate::store::contract::$case(&$backend).await;
        }
    };
}
pub(crate) use cases;

mod memory {
    use super::{Backend, Builder, MemoryStore, Runtime, Store, async_trait};

    #[async_trait]
    impl Backend for MemoryStore {
        async fn node(&self) -> Box<dyn Store> {
            Box::new(self.join())
        }

        async fn start(&self, builder: Builder) -> Runtime {
            builder.store(self.join()).start().await.unwrap()
        }
    }

    cases!(MemoryStore::new(100));
}

mod sqlite {
    use super::{Backend, Builder, Runtime, SqliteStore, Store, async_trait};

    struct File(tempfile::TempDir);

    #[async_trait]
    impl Backend for File {
        async fn node(&self) -> Box<dyn Store> {
            Box::new(SqliteStore::open(self.0.path().join("db")).await.unwrap())
        }

        async fn start(&self, builder: Builder) -> Runtime {
            builder.store(SqliteStore::open(self.0.path().join("db")).await.unwrap()).start().await.unwrap()
        }
    }

    cases!(File(tempfile::tempdir().unwrap()));
}

const AWKWARD: &str = "nul \0 quote \" slash \\ \u{2028} 語 🎭 '; DROP TABLE sessions; --";

fn info(agent: &str, principal: Option<&str>) -> Arc<SessionInfo> {
    let info = json!({
        "id": SessionId::generate(),
        "agentId": agent,
        "metadata": {AWKWARD: [AWKWARD, 0.1 + 0.2, u64::MAX]},
        "cwd": "/a folder",
        "principal": principal,
        "createdAt": now_ms(),
    });
    from_value(info).unwrap()
}

async fn create(store: &dyn Store) -> SessionId {
    let info = info("agent", None);
    store.write(&info.id, Command::Create(info.clone())).await.unwrap();
    info.id.clone()
}

fn submission(turn: &str) -> Submission {
    let input = Arc::new(TurnInput::new(AWKWARD));
    Submission {
        create: None,
        id: turn.into(),
        input,
        timeout_ms: None,
        fingerprint: None,
        may_repeat: false,
        profile: None,
        max_queued: 100,
        resumable: false,
        taker: Some(Taker::default()),
        notify: None,
        steers: None,
        lodges: false,
    }
}

async fn submit(store: &dyn Store, id: &SessionId, turn: &str) -> Applied {
    store.write(id, Command::Submit(submission(turn))).await.unwrap()
}

fn running(applied: &Applied) -> Option<Claim> {
    let first = applied.session.state.open.first()?;
    Some(Claim { turn: first.id.clone(), epoch: first.epoch? })
}

async fn append(store: &dyn Store, id: &SessionId, claim: &Claim, written: u64, events: Vec<Event>) -> Result<Applied> {
    store.write(id, Command::Append { claim: claim.clone(), written, events, outcome: None }).await
}

async fn finish(store: &dyn Store, id: &SessionId, claim: &Claim) -> Result<Applied> {
    let outcome = Some(Box::default());
    store.write(id, Command::Append { claim: claim.clone(), written: 0, events: Vec::new(), outcome }).await
}

async fn outcome(store: &dyn Store, id: &SessionId, turn: &str) -> Arc<Outcome> {
    store.finished_turn(id, &turn.into()).await.unwrap().unwrap().outcome.unwrap()
}

fn question(gate: bool) -> Event {
    let permission = json!({"permissionId": "p", "title": "go?", "kind": "edit", "gate": gate});
    Event::PermissionAsked(from_value(permission).unwrap())
}

fn text(offset: u64, text: &str) -> Event {
    from_value(json!({"type": "text", "offset": offset, "text": text})).unwrap()
}

pub async fn any_text_and_json_come_back_unchanged(backend: &impl Backend) {
    let (a, b, info) = (backend.node().await, backend.node().await, info(AWKWARD, Some(AWKWARD)));
    let first = Submission { create: Some(info.clone()), ..submission("t") };
    let accepted = a.write(&info.id, Command::Submit(first)).await.unwrap();
    let deep = (0..127).fold(json!(AWKWARD), |inner, _| json!([inner]));
    let events = vec![text(0, AWKWARD), Event::ToolCall(ToolCall::new("1", AWKWARD, deep))];
    let claim = running(&accepted).unwrap();
    let appended = append(&*a, &info.id, &claim, 0, events).await.unwrap();
    let finished = finish(&*a, &info.id, &claim).await.unwrap();

    assert_eq!(b.session(&info.id).await.unwrap(), Some(finished.session));
    assert_eq!(
        b.finished_turn(&info.id, &claim.turn).await.unwrap().as_ref(),
        finished.finished.first().map(|turn| &**turn)
    );
    let written = [accepted.entries, appended.entries, finished.entries].concat();
    assert_eq!(b.journal(&info.id, 0, 100).await.unwrap(), written);
    assert_eq!(b.journal(&info.id, 1, 2).await.unwrap(), written[1..3]);
    assert_eq!(b.session(&AWKWARD.into()).await.unwrap(), None);
}

pub async fn prompts_run_in_order_each_on_the_node_that_holds_it(backend: &impl Backend) {
    let (a, b) = (backend.node().await, backend.node().await);
    let id = create(&*a).await;
    let first = running(&submit(&*a, &id, "1").await).unwrap();
    submit(&*b, &id, "2").await;
    submit(&*a, &id, "3").await;
    assert!(!b.write(&id, Command::Claim).await.unwrap().changed);

    finish(&*a, &id, &first).await.unwrap();
    assert_eq!(running(&a.write(&id, Command::Claim).await.unwrap()), None);
    let second = running(&b.write(&id, Command::Claim).await.unwrap()).unwrap();
    assert!(second.turn.as_str() == "2" && second.epoch > first.epoch);
    assert_eq!(finish(&*b, &id, &second).await.unwrap().session.state.status(), SessionStatus::Busy);
}

pub async fn a_refused_command_changes_nothing(backend: &impl Backend) {
    let a = backend.node().await;
    let missing = a.write(&"missing".into(), Command::Submit(submission("1"))).await.unwrap_err();
    assert_eq!(missing.reason(), "session_not_found");

    let id = create(&*a).await;
    let before = submit(&*a, &id, "1").await.session;
    let full = a.write(&id, Command::Submit(Submission { max_queued: 0, ..submission("2") })).await.unwrap_err();
    assert!(full.reason() == "overloaded" && full.is_retryable());
    assert_eq!(a.session(&id).await.unwrap(), Some(before));

    assert!(a.write(&id, Command::Close(None)).await.unwrap().changed);
    assert!(!a.write(&id, Command::Close(None)).await.unwrap().changed);
    assert_eq!(a.write(&id, Command::Submit(submission("3"))).await.unwrap_err().reason(), "session_closed");
}

pub async fn a_repeated_key_joins_the_first_turn(backend: &impl Backend) {
    let (a, b) = (backend.node().await, backend.node().await);
    let mut info = info("agent", None);
    Arc::make_mut(&mut info).single_turn = true;
    let keyed = |fingerprint: &str| {
        Command::Submit(Submission {
            create: Some(info.clone()),
            fingerprint: Some(fingerprint.into()),
            may_repeat: true,
            ..submission("t")
        })
    };
    let (first, second) = tokio::join!(a.write(&info.id, keyed("same")), b.write(&info.id, keyed("same")));
    let (first, second) = (first.unwrap(), second.unwrap());
    assert!(first.changed != second.changed, "exactly one of two racing calls starts the turn");

    let finished = finish(&*a, &info.id, &running(&first).unwrap()).await.unwrap();
    assert_eq!(finished.session.state.status(), SessionStatus::Closed);
    assert!(!b.write(&info.id, keyed("same")).await.unwrap().changed);
    assert_eq!(b.write(&info.id, keyed("other")).await.unwrap_err().reason(), "invalid_arguments");
}

pub async fn a_turn_has_one_outcome_and_a_repeated_write_adds_nothing(backend: &impl Backend) {
    let a = backend.node().await;
    let id = create(&*a).await;
    let claim = running(&submit(&*a, &id, "t").await).unwrap();
    let stale = Claim { epoch: claim.epoch + 1, ..claim.clone() };
    assert_eq!(append(&*a, &id, &stale, 0, vec![text(0, "x")]).await.unwrap_err().reason(), "claim_lost");

    append(&*a, &id, &claim, 0, vec![text(0, "a")]).await.unwrap();
    append(&*a, &id, &claim, 0, vec![text(0, "a"), text(1, "b")]).await.unwrap();
    finish(&*a, &id, &claim).await.unwrap();
    assert_eq!(finish(&*a, &id, &claim).await.unwrap_err().reason(), "claim_lost");
    assert_eq!(a.text(&id, &claim.turn, 0..2).await.unwrap(), (0, "ab".to_owned()));
    assert_eq!(a.journal(&id, 0, 100).await.unwrap().len(), 5);
}

pub async fn writes_made_together_are_as_if_each_was_made_alone(backend: &impl Backend) {
    let (a, b, mut writes) = (backend.node().await, backend.node().await, Vec::new());
    for events in
        [vec![text(0, AWKWARD), text(AWKWARD.len() as u64, "!")], vec![text(0, "overtaken")], vec![question(false)]]
    {
        let id = create(&*a).await;
        let claim = running(&submit(&*a, &id, "t").await).unwrap();
        writes.push((id, Command::Append { claim, written: 0, events, outcome: None }));
    }
    b.write(&writes[1].0, Command::Cancel(None)).await.unwrap();
    let together = a.write_together(writes.clone()).await;
    // Only the memory store, which has no commits to save, may leave them all.
    assert!(a.resident().is_some() || together[0].is_some());
    for (index, (id, command)) in writes.iter().enumerate() {
        let applied = match together.get(index).cloned().flatten() {
            Some(applied) => applied,
            None => a.write(id, command.clone()).await.unwrap(),
        };
        assert_eq!(b.session(id).await.unwrap(), Some(applied.session));
        assert!(!applied.entries.is_empty() && b.journal(id, 0, 100).await.unwrap().ends_with(&applied.entries));
    }
    assert!(b.session(&writes[1].0).await.unwrap().unwrap().state.open[0].cancel);
    assert_eq!(b.text(&writes[0].0, &"t".into(), 0..1000).await.unwrap().1, format!("{AWKWARD}!"));
    let waiting = Filter { waiting: Some(true), limit: 10, ..Filter::default() };
    assert_eq!(b.list(&waiting).await.unwrap()[0].info.id, writes[2].0);
}

pub async fn any_node_cancels_and_decides(backend: &impl Backend) {
    let (a, b) = (backend.node().await, backend.node().await);
    let id = create(&*a).await;
    let claim = running(&submit(&*a, &id, "running").await).unwrap();
    submit(&*a, &id, "queued").await;
    append(&*a, &id, &claim, 0, vec![question(false)]).await.unwrap();

    b.write(&id, Command::Decide("p".into(), true.into())).await.unwrap();
    let late = from_value(json!({"type": "permission_decided", "permissionId": "p", "allow": false})).unwrap();
    let after = append(&*a, &id, &claim, 1, vec![late]).await.unwrap();
    assert_eq!(after.session.state.open[0].decision, Some(("p".into(), true)));
    assert_eq!(
        b.write(&id, Command::Decide("p".into(), false.into())).await.unwrap_err().reason(),
        "permission_not_found"
    );

    b.write(&id, Command::Cancel(None)).await.unwrap();
    let open = &a.session(&id).await.unwrap().unwrap().state.open;
    assert!(open.len() == 1 && open[0].cancel);
    assert_eq!(outcome(&*a, &id, "queued").await.stop_reason, StopReason::Cancelled);
}

pub async fn a_dead_nodes_turns_are_interrupted_or_adopted(backend: &impl Backend) {
    let (a, b, c) = (backend.node().await, backend.node().await, backend.node().await);
    let id = create(&*a).await;
    let claim = running(&submit(&*a, &id, "running").await).unwrap();
    append(&*a, &id, &claim, 0, vec![text(0, "so far")]).await.unwrap();
    submit(&*a, &id, "queued").await;
    assert_eq!(b.unattended().await.unwrap(), []);

    a.close().await;
    let left = |holder| [Unattended { session: id.clone(), agent_id: "agent".into(), holder }];
    assert_eq!(b.unattended().await.unwrap(), left(Holder::Node(a.node().clone())));
    assert!(b.write(&id, Command::Release(a.node().clone())).await.unwrap().changed);
    assert!(!c.write(&id, Command::Release(a.node().clone())).await.unwrap().changed);
    assert_eq!(outcome(&*b, &id, "running").await.stop_reason, StopReason::Interrupted);
    assert_eq!(b.text(&id, &claim.turn, 0..6).await.unwrap().1, "so far");
    assert_eq!(finish(&*b, &id, &claim).await.unwrap_err().reason(), "claim_lost");

    assert_eq!(b.unattended().await.unwrap(), left(Holder::Nobody));
    assert!(c.write(&id, Command::Adopt("queued".into(), Taker::default())).await.unwrap().changed);
    assert!(!b.write(&id, Command::Adopt("queued".into(), Taker::default())).await.unwrap().changed);
    assert_eq!(running(&c.write(&id, Command::Claim).await.unwrap()).unwrap().turn.as_str(), "queued");
    assert_eq!(b.unattended().await.unwrap(), []);
}

pub async fn racing_nodes_leave_a_journal_without_gaps(backend: &impl Backend) {
    let nodes = join_all((0..4).map(|_| backend.node())).await;
    let id = create(&*nodes[0]).await;
    let turns: Vec<String> = (0..40).map(|turn| turn.to_string()).collect();
    join_all(turns.iter().zip(nodes.iter().cycle()).map(|(turn, node)| submit(&**node, &id, turn))).await;

    let journal = nodes[1].journal(&id, 0, 100).await.unwrap();
    assert!(journal.iter().map(|entry| entry.seq).eq(1..=41));
    let accepted = journal.iter().filter(|entry| matches!(entry.event, Event::Accepted(_)));
    let accepted: Vec<TurnId> = accepted.filter_map(|entry| entry.request_id.clone()).collect();
    let inbox = &nodes[2].session(&id).await.unwrap().unwrap().state.open;
    assert!(inbox.iter().map(|turn| &turn.id).eq(&accepted));
}

pub async fn text_is_read_by_range(backend: &impl Backend) {
    let a = backend.node().await;
    let id = create(&*a).await;
    let claim = running(&submit(&*a, &id, "t").await).unwrap();
    append(&*a, &id, &claim, 0, vec![text(0, "aaa"), Event::Started, text(3, "語"), text(6, "ccc")]).await.unwrap();
    for (bytes, base, joined) in
        [(0..9, 0, "aaa語ccc"), (1..3, 0, "aaa"), (3..4, 3, "語"), (4..7, 3, "語ccc"), (8..9, 6, "ccc")]
    {
        assert_eq!(a.text(&id, &claim.turn, bytes).await.unwrap(), (base, joined.to_owned()));
    }
    assert_eq!(a.text(&id, &"other".into(), 0..9).await.unwrap().1, "");
}

pub async fn lists_filter_and_page_newest_first(backend: &impl Backend) {
    let a = backend.node().await;
    let infos = [info("x", Some("ann")), info("y", Some("ann")), info("x", None), info("x", Some("bo"))];
    let mut newest = 0;
    for info in &infos {
        newest = a.write(&info.id, Command::Create(info.clone())).await.unwrap().session.state.last_activity_at;
    }
    // Prompts until the store's clock has moved on, which puts the oldest session first.
    while submit(&*a, &infos[0].id, TurnId::generate().as_str()).await.session.state.last_activity_at <= newest {
        a.write(&infos[0].id, Command::Cancel(None)).await.unwrap();
    }
    let list = async |filter: Filter| {
        let found = a.list(&filter).await.unwrap();
        let index = |id: &SessionId| infos.iter().position(|info| info.id == *id).unwrap();
        let last = found.last().map(|last| (last.state.last_activity_at, last.info.id.clone()));
        (found.iter().map(|session| index(&session.info.id)).collect::<Vec<_>>(), last)
    };
    let (first, before) = list(Filter { limit: 2, ..Filter::default() }).await;
    assert_eq!(first, [0, 3]);
    assert_eq!(list(Filter { limit: 9, before, ..Filter::default() }).await.0, [2, 1]);
    assert_eq!(list(Filter { limit: 9, agent_id: Some("x".into()), ..Filter::default() }).await.0, [0, 3, 2]);
    assert_eq!(list(Filter { limit: 9, principal: Some("ann".into()), ..Filter::default() }).await.0, [0, 1]);
}

pub async fn lists_are_filtered_by_what_each_write_leaves(backend: &impl Backend) {
    let a = backend.node().await;
    let (busy, _idle) = (create(&*a).await, create(&*a).await);
    submit(&*a, &busy, "t").await;
    a.write(&busy, Command::Label("starred", true)).await.unwrap();
    let any = || Filter { limit: 9, ..Filter::default() };
    for (filter, count) in [
        (Filter { status: Some(SessionStatus::Busy), ..any() }, 1),
        (Filter { waiting: Some(true), ..any() }, 0),
        (Filter { label: Some("starred"), ..any() }, 1),
        (Filter { title: Some("NUL \0 QUOTE".into()), ..any() }, 1),
        (Filter { title: Some("語 🎭 '; drop".into()), ..any() }, 1),
        (Filter { title: Some("_".into()), ..any() }, 0),
        (Filter { folder: Some("/a folder".into()), no_children: true, ..any() }, 2),
        (Filter { folder: Some("/a fold".into()), ..any() }, 0),
        (Filter { id_end: Some(busy.as_str()[24..].into()), ..any() }, 1),
        (Filter { id_end: Some("x".repeat(99)), ..any() }, 0),
    ] {
        assert_eq!(a.list(&filter).await.unwrap().len(), count, "{filter:?}");
    }
}

pub async fn a_notice_is_stored_with_its_event_and_one_node_gets_to_send_it(backend: &impl Backend) {
    let (a, b) = (backend.node().await, backend.node().await);
    let (id, notify) = (create(&*a).await, Some([Subscription::new(&"hook", &[Occasion::Failed])].into()));
    a.write(&id, Command::Submit(Submission { notify, ..submission("t") })).await.unwrap();
    assert!(b.owing(9).await.unwrap().is_empty() && b.lives(a.node()).await.unwrap());
    a.close().await;
    assert!(!b.lives(a.node()).await.unwrap());
    b.write(&id, Command::Release(a.node().clone())).await.unwrap();

    let owed = async || b.owing(9).await.unwrap().pop().map(|session| Box::new(session.state.owed[0].clone()));
    let (seen, c) = (owed().await.unwrap(), backend.node().await);
    assert_eq!((&seen.event["type"], &seen.event["stopReason"]), (&json!("failed"), &json!("interrupted")));
    let tries = join_all([&b, &c].map(|node| node.write(&id, Command::Post(seen.clone(), Posting::Begun(1000))))).await;
    assert_eq!(tries.into_iter().filter(|applied| applied.as_ref().unwrap().changed).count(), 1);
    c.write(&id, Command::Post(owed().await.unwrap(), Posting::Over)).await.unwrap();
    assert!(owed().await.is_none());
}

pub async fn usage_is_tallied_once_through_a_repeated_write_a_death_and_a_late_answer(backend: &impl Backend) {
    let (a, b) = (backend.node().await, backend.node().await);
    let id = create(&*a).await;
    let claim = running(&submit(&*a, &id, "t").await).unwrap();
    let used = |delegated: bool| {
        from_value(json!({"type": "usage", "inputTokens": 2, "costUsd": 2, "model": "m\0", "delegated": delegated}))
            .unwrap()
    };
    for _ in 0..2 {
        append(&*a, &id, &claim, 0, vec![used(false), used(true)]).await.unwrap();
    }
    let tallied = async || {
        let tallies = b.usage(None, 0).await.unwrap().into_iter();
        tallies.map(|(account, sum)| (account.model, sum.turns, sum.input_tokens, sum.cost_usd)).collect::<Vec<_>>()
    };
    a.close().await;
    b.write(&id, Command::Release(a.node().clone())).await.unwrap();
    assert_eq!(tallied().await, [("m\0".to_owned(), 1, 2, 2.0)]);

    let (outcome, own) = (json!({"model": "m\0", "costUsd": 7}), json!({"inputTokens": 5, "costUsd": 5}));
    let late = json!({"session": id, "claim": claim, "text": "late", "outcome": outcome, "own": own});
    for _ in 0..2 {
        b.write(&id, Command::Conclude(from_value(late.clone()).unwrap())).await.unwrap();
    }
    assert_eq!(tallied().await, [("m\0".to_owned(), 1, 5, 5.0)]);
}

pub async fn only_an_idle_session_is_removed(backend: &impl Backend) {
    let a = backend.node().await;
    let id = create(&*a).await;
    let claim = running(&submit(&*a, &id, "t").await).unwrap();
    assert!(a.remove(&id).await.unwrap().is_none());
    finish(&*a, &id, &claim).await.unwrap();
    assert!(a.remove(&id).await.unwrap().is_some() && a.remove(&id).await.unwrap().is_none());

    let next = create(&*a).await;
    for id in [&id, &next] {
        assert_eq!(a.journal(id, 0, 9).await.unwrap(), []);
        assert_eq!(a.finished_turn(id, &claim.turn).await.unwrap(), None);
    }
    assert_eq!(a.session(&id).await.unwrap(), None);
}

pub async fn a_node_hears_of_anothers_write(backend: &impl Backend) {
    let (a, b) = (backend.node().await, backend.node().await);
    let id = create(&*a).await;
    submit(&*b, &id, "t").await;
    let heard = async { while matches!(a.changes().await, Changes::Sessions(ids) if !ids.contains(&id)) {} };
    tokio::time::timeout(Duration::from_secs(30), heard).await.unwrap();
}

pub async fn a_resumable_turn_keeps_its_gate_and_is_given_up_if_it_keeps_killing_nodes(backend: &impl Backend) {
    let a = backend.node().await;
    let id = create(&*a).await;
    a.write(&id, Command::Submit(Submission { resumable: true, taker: None, ..submission("t") })).await.unwrap();
    let attempt = async |events: Vec<Event>| {
        a.write(&id, Command::Adopt("t".into(), Taker::default())).await.unwrap();
        let claim = running(&a.write(&id, Command::Claim).await.unwrap()).unwrap();
        append(&*a, &id, &claim, 0, events).await.unwrap();
        let released = a.write(&id, Command::Release(a.node().clone())).await.unwrap();
        assert_eq!(finish(&*a, &id, &claim).await.unwrap_err().reason(), "claim_lost");
        released.session.state.open.first().cloned()
    };
    for _ in 0..5 {
        assert!(attempt(vec![question(true)]).await.unwrap().permission.is_some());
    }
    a.write(&id, Command::Decide("p".into(), true.into())).await.unwrap();
    assert_eq!(attempt(vec![question(true)]).await.unwrap().permission, None);
    assert!(attempt(Vec::new()).await.is_some() && attempt(Vec::new()).await.is_none());
    assert_eq!(outcome(&*a, &id, "t").await.stop_reason, StopReason::Interrupted);
}

pub async fn a_parked_turn_is_left_alone_until_it_is_decided_or_overdue(backend: &impl Backend) {
    let (a, b) = (backend.node().await, backend.node().await);
    let park = async |timeout_ms| {
        let (id, run) = (create(&*a).await, Submission { resumable: true, timeout_ms, ..submission("t") });
        let claim = running(&a.write(&id, Command::Submit(run)).await.unwrap()).unwrap();
        append(&*a, &id, &claim, 0, vec![question(true)]).await.unwrap();
        a.write(&id, Command::Suspend(claim, Pause::Parked(Box::default()))).await.unwrap();
        id
    };
    let found = |id: &SessionId, holder| Unattended { session: id.clone(), agent_id: "agent".into(), holder };
    let (patient, _, overdue) = (park(None).await, park(Some(u64::MAX)).await, park(Some(0)).await);
    assert!(!a.write(&patient, Command::Claim).await.unwrap().changed && b.remove(&patient).await.unwrap().is_none());
    assert_eq!(a.unattended().await.unwrap(), [found(&overdue, Holder::Overdue)]);

    b.write(&overdue, Command::Cancel(None)).await.unwrap();
    b.write(&patient, Command::Decide("p".into(), true.into())).await.unwrap();
    let woken = [found(&patient, Holder::Node(a.node().clone()))];
    assert_eq!((a.unattended().await.unwrap(), b.unattended().await.unwrap()), (woken.to_vec(), Vec::new()));
    a.close().await;
    assert_eq!(b.unattended().await.unwrap(), woken);
}

pub async fn a_session_stays_on_the_machine_that_first_took_it(backend: &impl Backend) {
    let (a, b) = (backend.node().await, backend.node().await);
    let id = create(&*a).await;
    let on = |machine: &str| Taker { machine: Some(machine.into()), ..Taker::default() };
    let submit =
        |turn: &str, machine: &str| Command::Submit(Submission { taker: Some(on(machine)), ..submission(turn) });
    let first = a.write(&id, submit("1", "north")).await.unwrap();
    finish(&*a, &id, &running(&first).unwrap()).await.unwrap();
    assert_eq!(b.write(&id, submit("2", "south")).await.unwrap().session.state.open[0].holder, None);
    assert!(!b.write(&id, Command::Adopt("2".into(), on("south"))).await.unwrap().changed);
    assert!(a.write(&id, Command::Adopt("2".into(), on("north"))).await.unwrap().changed);
}
