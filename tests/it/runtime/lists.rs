//! Coming back: what lists say, and waiting for several sessions.

use std::time::Duration;

use callboard::{
    Caller, ListQuery, NewSession, Price, Runtime, StopReason, WaitQuery, store::SqliteStore, workflows::FanOut,
};
use serde_json::{Value, from_value, json};

use super::{Scripted, hang, session};
use crate::{release::fixture, support::soon};

async fn titles(runtime: &Runtime, filter: Value) -> Vec<String> {
    let page = runtime.list(from_value(filter).unwrap()).await.unwrap();
    let mut titles: Vec<_> = page.sessions.into_iter().map(|session| session.title).collect();
    titles.sort();
    titles
}

#[tokio::test]
async fn a_list_tells_jobs_apart_and_is_filtered() {
    let folder = tempfile::tempdir().unwrap();
    let [app, inner, sibling] =
        ["app", "app/src", "app2"].map(|name| dunce::canonicalize(folder.path()).unwrap().join(name));
    [&inner, &sibling].into_iter().for_each(|path| std::fs::create_dir_all(path).unwrap());
    let store = SqliteStore::open(folder.path().join("db")).await.unwrap();
    let runtime = Scripted::default().builder().price("m", Price::new(1e6, 0.0)).store(store).start().await.unwrap();
    let task = async |cwd, prompt| runtime.delegate(NewSession::from("actor").with_cwd(cwd), prompt).await;
    task(&app, "spend 3").await.unwrap();
    task(&inner, "fail").await.unwrap_err();
    task(&sibling, "ask Été").await.unwrap();
    let denied = task(&sibling, "ask in vain").await.unwrap();
    let question = &denied.permission.as_ref().unwrap().permission_id;
    runtime.permit(&denied.session_id, question, false).await.unwrap().finished().await.unwrap();
    let contest = runtime.submit_fanout(FanOut::new(["actor"]), "contest").await.unwrap().finished().await.unwrap();

    let all = json!(runtime.list(ListQuery::default()).await.unwrap().sessions);
    let of = |title: &str| all.as_array().unwrap().iter().find(|session| session["title"] == title).unwrap();
    let facts = |title| json!(["waiting", "stopReason", "success", "costUsd"].map(|key| &of(title)[key]));
    assert_eq!(facts("spend 3"), json!([false, "end_turn", true, 3.0]));
    assert_eq!(facts("fail"), json!([false, "error", false, null]));
    assert_eq!(facts("ask in vain"), json!([false, "end_turn", false, null]));
    assert_eq!(facts("ask Été"), json!([true, "permission", null, null]));
    assert_eq!(of("fail")["cwd"], json!(dunce::canonicalize(&inner).unwrap()));
    assert_eq!(
        all.as_array().unwrap().iter().filter(|one| one["parentSessionId"] == json!(contest.session_id)).count(),
        1
    );

    for (filter, expected) in [
        (json!({"waiting": true}), &["ask Été"][..]),
        (json!({"status": "busy", "waiting": false}), &[]),
        (json!({"success": false}), &["ask in vain", "fail"]),
        (json!({"cwd": app.join("src/..")}), &["fail", "spend 3"]),
        (json!({"query": "éTÉ"}), &["ask Été"]),
        (json!({"query": "%"}), &[]),
        (json!({"query": "contest"}), &["contest", "contest"]),
        (json!({"query": "contest", "children": false}), &["contest"]),
    ] {
        assert_eq!(titles(&runtime, filter.clone()).await, expected, "{filter}");
    }
}

#[tokio::test]
async fn what_a_release_stored_is_filtered_and_says_how_it_ended() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(fixture("store-v1.db"), folder.path().join("db")).unwrap();
    let store = SqliteStore::open(folder.path().join("db")).await.unwrap();
    let runtime = Runtime::builder().store(store).adopt_queued_turns(false).start().await.unwrap();
    let all = runtime.list(ListQuery::default()).await.unwrap().sessions;
    let ended: Vec<_> = all.iter().filter(|session| session.success.is_some()).collect();
    assert!(!ended.is_empty());
    for session in ended {
        let filter = json!({"status": session.status, "query": session.title.to_uppercase()});
        assert!(
            session.stop_reason.is_some() && titles(&runtime, filter).await.contains(&session.title),
            "{session:?}"
        );
    }
    assert!(titles(&runtime, json!({"query": "no such title"})).await.is_empty());
}

#[tokio::test]
async fn a_wait_ends_when_any_or_all_are_done_or_need_a_decision() {
    let runtime = Scripted::default().builder().start().await.unwrap();
    let ids = [session(&runtime).await, session(&runtime).await];
    let turns = [hang(&runtime, &ids[0]).await, hang(&runtime, &ids[1]).await];
    runtime.submit(&ids[1], "ask first").await.unwrap();
    let stands = async |query: WaitQuery| {
        let waited = soon(runtime.wait(query)).await.unwrap().sessions.into_iter();
        waited.map(|one| (one.done, one.session.stop_reason.unwrap())).collect::<Vec<_>>()
    };
    let (running, asking) = ((false, StopReason::Running), (false, StopReason::Permission));
    let briefly = Duration::from_millis(20);
    assert_eq!(stands(WaitQuery::any(ids.clone()).with_wait(briefly)).await, [running.clone(), running.clone()]);
    let (any, _) = tokio::join!(stands(WaitQuery::any(ids.clone())), turns[1].cancel());
    assert_eq!(any, [running, asking.clone()]);
    let (all, _) = tokio::join!(stands(WaitQuery::all(ids.clone())), turns[0].cancel());
    assert_eq!(all, [(true, StopReason::Cancelled), asking]);

    let stranger = runtime.as_caller(Caller::named("ann"));
    assert_eq!(stranger.wait(WaitQuery::any(ids)).await.unwrap_err().reason(), "session_not_found");
    assert_eq!(runtime.wait(WaitQuery::any([])).await.unwrap_err().reason(), "invalid_arguments");
}
