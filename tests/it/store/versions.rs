//! Other versions of Callboard on the same file.

use std::{fs::File, path::PathBuf, time::Duration};

use callboard::{Builder, Runtime, SessionId, StatusQuery, store::SqliteStore, workflows::Run};
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    release::fixture,
    runtime::{Scripted, hang, session, status},
    support::{PATIENCE, soon, until},
};

struct Shared(TempDir);

impl Shared {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("db")
    }

    async fn start(&self, builder: Builder) -> Runtime {
        builder.store(SqliteStore::open(self.path()).await.unwrap()).start().await.unwrap()
    }

    fn execute(&self, sql: &str) {
        Connection::open(self.path()).unwrap().execute_batch(sql).unwrap();
    }

    fn json(&self, sql: &str) -> Value {
        let text: String = Connection::open(self.path()).unwrap().query_row(sql, [], |row| row.get(0)).unwrap();
        serde_json::from_str(&text).unwrap()
    }

    fn format(&self) -> Value {
        self.json("SELECT CAST(user_version AS TEXT) FROM pragma_user_version")
    }

    /// A session with one interrupted turn, and the prompt "recall" queued.
    async fn with_queued_turn(&self) -> SessionId {
        let runtime = self.start(Scripted::default().builder()).await;
        let id = session(&runtime).await;
        hang(&runtime, &id).await;
        runtime.submit(&id, "recall").await.unwrap();
        runtime.shutdown(Duration::ZERO).await;
        id
    }
}

async fn waited(runtime: &Runtime, id: &SessionId, wait: Duration) -> callboard::TurnView {
    runtime.status(id, StatusQuery::default().with_wait(wait)).await.unwrap().turn.unwrap()
}

#[tokio::test]
async fn a_journal_with_what_only_a_newer_version_knows_is_read_whole_and_goes_on() {
    let shared = Shared::new();
    let id = shared.with_queued_turn().await;
    let newer = json!({"type": "accepted", "prompt": "hang", "runtimeParams": {"model": "m", "patience": "max", "detail": "vast"},
        "attachments": [{"type": "video", "url": "x"}, {"type": "text", "text": "t"}], "budget": {"maxHours": 1}, "check": "test"});
    shared.execute(&format!(
        "UPDATE journal SET event = '{newer}' WHERE place & 0xff = 1;
         UPDATE journal SET event = '{{\"type\":\"hummed\",\"by\":\"ann\"}}' WHERE place & 0xff = 3;
         UPDATE finished_turns SET record = json_set(record, '$.outcome.failure.data.type', 'COSMIC')"
    ));
    let runtime = shared.start(Scripted::default().builder()).await;
    assert_eq!(waited(&runtime, &id, PATIENCE).await.text, "hang");

    let journal = runtime.journal(&id, 0, 3).await.unwrap();
    assert_eq!((json!(journal[0].event), json!(journal[2].event)), (newer, json!({"type": "hummed", "by": "ann"})));
    let callboard::Event::Accepted(input) = &journal[0].event else { panic!("{journal:?}") };
    assert_eq!((input.runtime_params.model.as_deref(), input.attachments.len()), (Some("m"), 1));
    let first = runtime.turn(&id, journal[0].request_id.as_ref().unwrap()).await.unwrap();
    assert_eq!(first.finished().await.unwrap_err().reason(), "interrupted");
}

#[tokio::test]
async fn a_turn_that_needs_a_newer_version_is_left_alone_with_all_its_fields() {
    for (change, says_why) in [
        ("UPDATE sessions SET state = json_set(state, '$.open[0].requires', json('[\"teleport\"]'))", true),
        ("UPDATE journal SET event = json_set(event, '$.teleport', 'isolated') WHERE event LIKE '%recall%'", false),
    ] {
        let (shared, agent) = (Shared::new(), Scripted::default());
        let id = shared.with_queued_turn().await;
        shared.execute(change);
        shared.execute("UPDATE sessions SET state = json_set(state, '$.moods', json('[1]'), '$.open[0].by', 'ann')");
        let runtime = shared.start(agent.builder()).await;
        let queued = waited(&runtime, &id, Duration::from_millis(700)).await;
        assert!(
            !queued.done && queued.waits_for.as_ref().is_some_and(|what| what.contains("newer Callboard")) == says_why,
            "{queued:?}"
        );

        let behind = runtime.submit(&id, "behind").await.unwrap();
        let state = shared.json("SELECT state FROM sessions");
        assert_eq!((&state["moods"], &state["open"][0]["by"], agent.notes()), (&json!([1]), &json!("ann"), vec![]));
        runtime.cancel(&id, Some(&queued.request_id)).await.unwrap();
        assert_eq!(soon(behind.finished()).await.unwrap().text, "BEHIND");
    }
}

#[tokio::test]
async fn a_session_that_needs_a_newer_version_takes_no_prompt() {
    for change in [
        "UPDATE sessions SET state = json_set(state, '$.requires', json('[\"teleport\"]'))",
        "UPDATE session_info SET info = json_set(info, '$.metadata.runtimeParams.patience', 'max')",
    ] {
        let (shared, agent) = (Shared::new(), Scripted::default());
        let id = shared.with_queued_turn().await;
        shared.execute(change);
        let runtime = shared.start(agent.builder()).await;
        assert_eq!(runtime.prompt(&id, "hi").await.unwrap_err().reason(), "mixed_versions");
        assert!(!status(&runtime, &id).await.turn.unwrap().done && agent.notes().is_empty());
    }
}

#[tokio::test]
async fn the_format_is_raised_only_once_no_process_of_format_1_lives() {
    let shared = Shared::new();
    std::fs::copy(fixture("store-v1.db"), shared.path()).unwrap();
    // Such a process shows itself by its lock on an empty file.
    std::fs::create_dir(shared.0.path().join("db-nodes")).unwrap();
    let older = File::create(shared.0.path().join("db-nodes/older.lock")).unwrap();
    older.lock().unwrap();

    let runtime = shared.start(Runtime::builder()).await;
    let gated =
        || Run::new(json!({"steps": [{"id": "a", "agentId": "echo", "inputs": {"prompt": "hi"}, "gate": true}]}));
    let first_prompt = async |id: &SessionId| json!(runtime.journal(id, 0, 1).await.unwrap()[0].event);
    let paused = runtime.submit_run(gated()).await.unwrap().wait(None).await.unwrap();
    let prompt = first_prompt(&paused.session_id).await;
    assert!(prompt.get("job").is_none() && prompt["attachments"][0]["type"] == "text", "{prompt}");
    let stored = shared.json(&format!("SELECT state FROM sessions WHERE id = '{}'", paused.session_id));
    assert!(shared.format() == 1 && stored["open"][0].get("requires").is_none() && stored["open"][0]["epoch"].is_u64());
    let hard = callboard::Prompt::new("hi").with_params(|params| params.effort = Some(callboard::Effort::Max));
    let mut session = callboard::NewSession::from("echo");
    session.metadata.insert("runtimeParams".into(), json!({"effort": "max"}));
    assert_eq!(runtime.delegate("echo", hard.clone()).await.unwrap_err().reason(), "mixed_versions");
    assert_eq!(runtime.create_session(session.clone()).await.unwrap_err().reason(), "mixed_versions");

    drop(older);
    until(async || shared.format() == 2 && runtime.health().await.unwrap().requests.waiting == 0).await;
    let gate = paused.permission.unwrap().permission_id;
    assert_eq!(
        soon(runtime.permit(&paused.session_id, &gate, true).await.unwrap().finished()).await.unwrap().text,
        "hi"
    );
    assert_eq!(runtime.delegate(session, hard).await.unwrap().text, "hi");
    let later = runtime.submit_run(gated()).await.unwrap();
    assert!(first_prompt(later.session_id()).await["job"].is_object());
    let stored = shared.json(&format!("SELECT state FROM sessions WHERE id = '{}'", later.session_id()));
    assert_eq!(stored["open"][0]["requires"], json!(["job"]));
}
