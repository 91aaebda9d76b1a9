//! The usage record, quotas and who did what, on every store. These are cases of the contract.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use callboard::{Builder, Caller, Event, Price, Prompt, Prune, Quota, Runtime, Usage, UsageBy, UsageQuery, agent_fn};
use callboard_actors::now_ms;
use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::contract::Backend;
use crate::{
    runtime::{Scripted, hang, session},
    support::{PATIENCE, soon, until},
};

/// `actor` at a dollar a token, and `boss`, which spends a dollar and hands it each `;`-separated part side by side.
pub fn team() -> Builder {
    let boss = agent_fn("boss", |turn| async move {
        turn.answered_by(None, Some("big"));
        turn.add_usage(Usage::new(1, 0));
        let agent = |task: &str| match task {
            "deeper" => ("boss", "spend 2".to_owned()),
            "work" => ("worker", task.to_owned()),
            _ => ("actor", task.to_owned()),
        };
        try_join_all(turn.prompt().split(';').map(agent).map(|(agent, task)| turn.delegate(agent, task))).await?;
        Ok("done")
    });
    let price = Price::new(1e6, 0.0);
    Scripted::default().builder().agent(boss).price("m", price).price("big", price)
}

/// Each row's key, turns and cost.
pub async fn spent(runtime: &Runtime, query: UsageQuery) -> Value {
    let rows = runtime.usage(query).await.unwrap().rows;
    assert!(rows.iter().all(|row| row.input_tokens as f64 == row.cost_usd), "{rows:?}");
    rows.iter().map(|row| json!([row.key, row.turns, row.cost_usd as u64])).collect()
}

fn ada(runtime: &Runtime, quota: Quota) -> Runtime {
    runtime.as_caller(Caller::named("ada").with_quota(quota))
}

pub async fn usage_counts_children_once_and_outlives_sessions_and_nodes(backend: &impl Backend) {
    let first = backend.start(team()).await;
    ada(&first, Quota::default()).delegate("boss", "spend 10;spend 20;deeper").await.unwrap();
    first.as_caller(Caller::named("bob")).delegate("actor", "spend 5").await.unwrap();
    first.delegate("actor", "fail").await.unwrap_err();
    assert_eq!(first.prune(Prune::older_than(Duration::ZERO)).await.unwrap().removed.len(), 7);
    first.shutdown(PATIENCE).await;

    let (second, by) = (backend.start(team()).await, UsageQuery::by);
    assert_eq!(spent(&second, by(UsageBy::Agent)).await, json!([["actor", 5, 37], ["boss", 2, 2]]));
    assert_eq!(spent(&second, by(UsageBy::Model)).await, json!([["m", 4, 37], ["big", 2, 2], ["none", 1, 0]]));
    assert_eq!(spent(&second, by(UsageBy::Caller)).await, json!([["ada", 5, 34], ["bob", 1, 5], ["local", 1, 0]]));
    assert_eq!(spent(&second.as_caller(Caller::named("bob")), by(UsageBy::Caller)).await, json!([["bob", 1, 5]]));
    let today = jiff::Timestamp::now().strftime("%Y-%m-%d").to_string();
    assert_eq!(spent(&second, by(UsageBy::Day).with_since(now_ms() - 60_000)).await, json!([[today, 7, 39]]));
    assert_eq!(spent(&second, by(UsageBy::Day).with_since(now_ms() + 60_000)).await, json!([]));

    let store = backend.node().await;
    store.fold_usage(u64::MAX).await.unwrap();
    assert_eq!(spent(&second, by(UsageBy::Agent)).await, json!([["actor", 5, 37], ["boss", 2, 2]]));
}

pub async fn a_days_quota_holds_on_every_node_and_counts_children(backend: &impl Backend) {
    let (a, b) = (backend.start(team()).await, backend.start(team()).await);
    let [on_a, on_b] = [&a, &b].map(|node| ada(node, Quota::default().with_max_cost_usd_per_day(10.0)));
    let keyed = || Prompt::new("spend 4;spend 4").with_idempotency_key("key");
    on_a.delegate("boss", keyed()).await.unwrap();
    // The turn that passes the quota keeps the answer that it paid for.
    assert_eq!(on_b.delegate("actor", "spend 3").await.unwrap().text, "spent");

    for caller in [&on_a, &on_b] {
        let refusal = caller.submit_task("actor", "hi").await.map(drop).unwrap_err();
        assert_eq!((refusal.reason(), refusal.is_retryable()), ("quota_exceeded", false));
        assert!(refusal.message().contains("$12.0000"), "{refusal}");
    }
    assert_eq!(on_b.delegate("boss", keyed()).await.unwrap().text, "done");
    let bob = Caller::named("bob").with_quota(Quota::default().with_max_cost_usd_per_day(10.0));
    let bobs = session(&a.as_caller(bob.clone())).await;
    a.as_caller(bob).prompt(&bobs, "hi").await.unwrap();
    let admin = a.as_caller(on_a.caller().clone().admin());
    assert_eq!(admin.prompt(&bobs, "hi").await.unwrap_err().reason(), "not_allowed");
}

pub async fn running_turns_share_what_is_left_of_a_quota(backend: &impl Backend) {
    let greedy = || {
        team().agent(agent_fn("greedy", |turn| async move {
            turn.answered_by(None, Some("m"));
            for _ in 0..1000 {
                turn.add_usage(Usage::new(1, 0));
                turn.commit().await?;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Ok(())
        }))
    };
    let (a, b) = (backend.start(greedy()).await, backend.start(greedy()).await);
    let callers = [&a, &a, &b, &b].map(|node| ada(node, Quota::default().with_max_cost_usd_per_day(100.0)));
    for ending in soon(join_all(callers.iter().map(|caller| caller.delegate("greedy", "go")))).await {
        assert_eq!(ending.unwrap_err().reason(), "quota_exceeded");
    }
    // Two nodes that did not hear of each other would spend 200.
    let cost = a.usage(UsageQuery::default()).await.unwrap().rows[0].cost_usd;
    assert!((100.0..150.0).contains(&cost), "{cost}");
}

pub async fn racing_nodes_admit_only_as_many_turns_as_the_quota_allows(backend: &impl Backend) {
    let (a, b) = (backend.start(team()).await, backend.start(team()).await);
    let callers = [&a, &b].map(|node| ada(node, Quota::default().with_max_concurrent(3)));
    let tries = join_all((0..24).map(|index| callers[index % 2].submit_task("actor", "hang"))).await;
    let (running, refused): (Vec<_>, Vec<_>) = tries.into_iter().partition(Result::is_ok);
    assert_eq!(running.len(), 3);
    assert!(
        refused
            .into_iter()
            .filter_map(Result::err)
            .all(|error| error.reason() == "quota_exceeded" && error.is_retryable())
    );
    a.as_caller(Caller::named("bob").with_quota(Quota::default().with_max_concurrent(1)))
        .delegate("actor", "hi")
        .await
        .unwrap();

    running[0].as_ref().unwrap().cancel().await.unwrap();
    assert_eq!(callers[1].delegate("actor", "room").await.unwrap().text, "ROOM");
}

pub async fn children_wait_for_room_under_their_callers_quota(backend: &impl Backend) {
    for most in [1, 3] {
        let (at_work, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(tokio::sync::Semaphore::new(0)));
        let (count, passes) = (at_work.clone(), gate.clone());
        let worker = agent_fn("worker", move |_| {
            let (count, passes) = (count.clone(), passes.clone());
            async move {
                assert!(count.fetch_add(1, SeqCst) < most);
                passes.acquire().await.unwrap().forget();
                count.fetch_sub(1, SeqCst);
                Ok(())
            }
        });
        let caller = ada(&backend.start(team().agent(worker)).await, Quota::default().with_max_concurrent(most as u32));
        let turn = caller.submit_task("boss", "work;work;work;work;work;deeper").await.unwrap();
        until(async || at_work.load(SeqCst) == most).await;
        assert_eq!(caller.delegate("actor", "hi").await.unwrap_err().reason(), "quota_exceeded");
        gate.add_permits(5);
        assert_eq!(soon(turn.finished()).await.unwrap().text, "done");
    }
}

pub async fn the_journal_says_who_prompted_decided_cancelled_and_closed(backend: &impl Backend) {
    let (a, b) = (backend.start(team()).await, backend.start(team()).await);
    let admin = |node: &Runtime, name: &str| node.as_caller(Caller::named(name).admin());
    let (owner, id) = (ada(&a, Quota::default()), session(&ada(&a, Quota::default())).await);
    let question = owner.prompt(&id, "ask go").await.unwrap().permission.unwrap();
    admin(&b, "dee").permit(&id, &question.permission_id, true).await.unwrap().finished().await.unwrap();
    for (node, name) in [(&a, "near"), (&b, "far")] {
        let (running, queued) = (hang(&admin(&a, "bob"), &id).await, a.submit(&id, "queued").await.unwrap());
        admin(node, "tidy").cancel(&id, Some(queued.request_id())).await.unwrap();
        admin(node, name).cancel(&id, None).await.unwrap();
        assert_eq!(soon(running.wait(None)).await.unwrap().cancelled_by.as_deref(), Some(name));
    }
    owner.close(&id, None).await.unwrap();

    let who = |event: Event| match event {
        Event::Accepted(input) => Some(format!("prompt:{}", input.by.as_ref()?)),
        Event::PermissionDecided { by, .. } => Some(format!("decide:{}", by?)),
        Event::Finished(outcome) => Some(format!("cancel:{}", outcome.cancelled_by.as_ref()?)),
        Event::Closed { by, .. } => Some(format!("close:{}", by?)),
        _ => None,
    };
    let names: Vec<_> = b.journal(&id, 0, 99).await.unwrap().into_iter().filter_map(|entry| who(entry.event)).collect();
    assert_eq!(
        names.join(" "),
        "prompt:ada decide:dee prompt:bob prompt:local cancel:tidy cancel:near prompt:bob prompt:local cancel:tidy \
         cancel:far close:ada"
    );
}
