//! Several runtimes on one SQLite file.

use std::time::Duration;

use callboard::{Builder, Runtime, SessionStatus, StatusQuery, StopReason, store::SqliteStore};
use tempfile::TempDir;

use super::{Scripted, hang, session, status};
use crate::support::{PATIENCE, Stalling, soon, until};

pub async fn on(folder: &TempDir, builder: Builder) -> Runtime {
    builder.store(SqliteStore::open(folder.path().join("db")).await.unwrap()).start().await.unwrap()
}

#[tokio::test]
async fn any_runtime_watches_cancels_and_continues_and_only_one_runs_a_turn() {
    let (folder, agents) = (tempfile::tempdir().unwrap(), [Scripted::default(), Scripted::default()]);
    let (a, b) = (on(&folder, agents[0].builder()).await, on(&folder, agents[1].builder()).await);
    let id = session(&a).await;
    let first = hang(&a, &id).await;
    let seen = status(&b, &id).await.turn.unwrap();
    assert_eq!((seen.text.as_str(), seen.activity.as_deref()), ("so far", Some("answering")));

    let (second, third) = (b.submit(&id, "two").await.unwrap(), a.submit(&id, "recall").await.unwrap());
    let watching = b.status(&id, StatusQuery::default().with_wait(PATIENCE));
    let (watched, _) = tokio::join!(watching, b.cancel(&id, Some(first.request_id())));
    assert_eq!(watched.unwrap().turn.unwrap().text, "hang|so far|two|TWO");
    assert_eq!(first.finished().await.unwrap().stop_reason, StopReason::Cancelled);
    assert!(second.finished().await.is_ok() && third.finished().await.is_ok());
    assert_eq!(agents[1].notes(), ["two"]);
}

#[tokio::test]
async fn a_runtime_without_the_agent_decides_and_closes_but_takes_no_turn() {
    let (folder, agent) = (tempfile::tempdir().unwrap(), Scripted::default());
    let (a, bare) = (on(&folder, agent.builder()).await, on(&folder, Runtime::builder()).await);
    let id = session(&a).await;
    assert_eq!(bare.prompt(&id, "hi").await.unwrap_err().reason(), "agent_not_found");

    let question = a.prompt(&id, "ask go").await.unwrap().permission.unwrap();
    let turn = bare.permit(&id, &question.permission_id, true).await.unwrap();
    assert_eq!(soon(turn.finished()).await.unwrap().text, "true");

    hang(&a, &id).await;
    bare.close(&id, None).await.unwrap();
    until(async || agent.notes().ends_with(&["told".into(), "closed".into()])).await;
    bare.remove(&id).await.unwrap();
    assert_eq!(a.session(&id).await.unwrap_err().reason(), "session_not_found");
}

#[tokio::test]
async fn a_queued_prompt_waits_in_the_store_for_a_runtime_with_its_agent() {
    let (folder, heir) = (tempfile::tempdir().unwrap(), Scripted::default());
    let a = on(&folder, Scripted::default().builder()).await;
    let id = session(&a).await;
    hang(&a, &id).await;
    a.submit(&id, "recall").await.unwrap();
    a.shutdown(Duration::ZERO).await;

    for builder in [Runtime::builder(), heir.builder().adopt_queued_turns(false)] {
        let passer = on(&folder, builder).await;
        let waited = passer.status(&id, StatusQuery::default().with_wait(Duration::from_millis(100))).await.unwrap();
        assert_eq!(waited.session.status, SessionStatus::Busy);
    }
    let b = on(&folder, heir.builder()).await;
    let turn = b.status(&id, StatusQuery::default().with_wait(PATIENCE)).await.unwrap().turn.unwrap();
    assert_eq!(turn.text, "hang|so far");
    assert_eq!(heir.notes(), ["recall"]);
}

#[tokio::test]
async fn a_prompt_that_shutdown_overtakes_on_its_way_to_the_agent_stays_queued() {
    let (folder, agents) = (tempfile::tempdir().unwrap(), [Scripted::default(), Scripted::default()]);
    let (store, stuck) = Stalling::new(SqliteStore::open(folder.path().join("db")).await.unwrap());
    let first = agents[0].builder().store(store).start().await.unwrap();
    let id = session(&first).await;
    first.prompt(&id, "one").await.unwrap();

    // The write that accepts and claims the prompt lands only after shutdown's deadline.
    let held = stuck.hold().await;
    let stopping = async {
        until(async || first.health().await.unwrap().requests.active == 1).await;
        let unstick = async {
            tokio::time::sleep(Duration::from_millis(20)).await;
            drop(held);
        };
        tokio::join!(first.shutdown(Duration::ZERO), unstick);
    };
    let (reported, ()) = tokio::join!(first.prompt(&id, "recall"), stopping);
    assert!(
        reported.as_ref().map_or_else(|error| error.reason() == "shutting_down", |turn| !turn.done),
        "{reported:?}"
    );
    assert_eq!(agents[0].notes(), ["created", "one"]);

    let second = on(&folder, agents[1].builder()).await;
    let turn = second.status(&id, StatusQuery::default().with_wait(PATIENCE)).await.unwrap().turn.unwrap();
    assert_eq!(turn.text, "one|ONE");
}
