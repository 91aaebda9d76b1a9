//! Every store format must open, whole, in every later version.
//!
//! `tests/fixtures/store-vN.db` was written by a version whose format was N, and `store-vN.json` is what that version
//! read back from it. Neither is ever written again. A later version may show more fields, and no fewer.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use callboard::{
    Attachment, Caller, ListQuery, NewSession, Opaque, PermissionRequest, PlanStep, Price, Prompt, Runtime,
    StatusQuery, ToolCall, ToolResult, Usage, agent_fn, store::SqliteStore,
};
use serde_json::{Value, json};

use crate::{
    runtime::{Scripted, hang, session},
    support::PATIENCE,
};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Everything that a reader can see.
async fn contents(database: &Path) -> Value {
    let runtime = Runtime::builder().store(SqliteStore::open(database).await.unwrap()).start().await.unwrap();
    let mut sessions = Vec::new();
    for summary in runtime.list(ListQuery::default()).await.unwrap().sessions {
        let id = &summary.session_id;
        let journal = runtime.journal(id, 0, usize::MAX).await.unwrap();
        let mut turns = serde_json::Map::new();
        for turn in journal.iter().filter_map(|entry| entry.request_id.as_ref()) {
            let mut view =
                runtime.status(id, StatusQuery::default().with_request(turn.clone())).await.unwrap().turn.unwrap();
            view.next = None;
            turns.insert(turn.to_string(), json!(view));
        }
        sessions.push(
            json!({"summary": summary, "info": runtime.session(id).await.unwrap(), "journal": journal, "turns": turns}),
        );
    }
    runtime.shutdown(PATIENCE).await;
    sessions.into()
}

fn assert_holds(found: &Value, expected: &Value) {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, field)| assert_holds(&found[key], field))
        }
        (Value::Array(items), Value::Array(wanted)) if items.len() == wanted.len() => {
            items.iter().zip(wanted).for_each(|(item, wanted)| assert_holds(item, wanted));
        }
        _ => assert_eq!(found, expected),
    }
}

fn keyed() -> Prompt {
    Prompt::new("one").with_idempotency_key("key").with_attachment(Attachment::image("data:image/png;base64,AA=="))
}

#[tokio::test]
async fn format_1_opens_whole_and_its_conversations_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("db");
    std::fs::copy(fixture("store-v1.db"), &database).unwrap();
    let expected: Value = serde_json::from_slice(&std::fs::read(fixture("store-v1.json")).unwrap()).unwrap();
    assert_holds(&contents(&database).await, &expected);

    let agent = Scripted::default();
    let runtime = agent.builder().store(SqliteStore::open(&database).await.unwrap()).start().await.unwrap();
    let busy = expected[0]["summary"]["sessionId"].as_str().unwrap().into();
    assert_eq!(runtime.prompt(&busy, "recall").await.unwrap().text, "hang|so far|queued|QUEUED");
    assert_eq!(runtime.delegate("actor", keyed()).await.unwrap().text, "ONE");
    assert_eq!(agent.notes(), ["queued", "recall"]);
}

#[tokio::test]
#[ignore = "writes the fixture of a new store format; run it once, when the format's number goes up"]
async fn write_the_fixture_of_this_format() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("db");
    let everything = agent_fn("everything", |turn| async move {
        let call = ToolCall::new("call1", "look", json!({"at": "語\0"}));
        turn.answered_by(Some("provider"), Some("model"));
        turn.think("hmm");
        turn.set_plan(vec![PlanStep::new("look", "completed")]);
        turn.set_activity("looking");
        turn.opaque(Opaque::new("provider", json!({"signature": "abc"})));
        turn.tool_call(call.clone());
        turn.ask(PermissionRequest::new("look?", "read").with_detail(json!({"path": "a"}))).await?;
        turn.tool_result(ToolResult::new(&call, "🎭"));
        turn.add_usage(Usage::new(7, 3));
        turn.warn("a warning");
        turn.remember("memo", json!([1]));
        turn.set_receipt(json!({"durationMs": 1}));
        Ok(r#"{"n": 1}"#)
    });
    let builder = Scripted::default().builder().agent(everything).price("model", Price::new(1.0, 2.0));
    let runtime = builder.store(SqliteStore::open(&database).await.unwrap()).start().await.unwrap();

    let named = runtime.as_caller(Caller::named("team"));
    let id = named
        .create_session(NewSession::from("everything").with_metadata("ticket", 7).with_cwd("/"))
        .await
        .unwrap()
        .session_id;
    let prompt = Prompt::new("go")
        .with_output_schema(json!({"type": "object"}))
        .with_params(|params| params.temperature = Some(0.3));
    let question =
        named.prompt(&id, prompt.with_budget(|budget| budget.max_tokens = Some(99))).await.unwrap().permission.unwrap();
    named.permit(&id, &question.permission_id, true).await.unwrap().finished().await.unwrap();
    hang(&runtime, &session(&runtime).await).await.cancel().await.unwrap();
    runtime.delegate("actor", keyed()).await.unwrap();
    runtime.delegate("actor", "fail").await.unwrap_err();
    runtime.close(&session(&runtime).await, Some("unused")).await.unwrap();
    let busy = session(&runtime).await;
    hang(&runtime, &busy).await;
    runtime.submit(&busy, "queued").await.unwrap();
    runtime.shutdown(Duration::ZERO).await;

    let bytes = std::fs::read(&database).unwrap();
    let format = u32::from_be_bytes(bytes[60..64].try_into().unwrap());
    let json = serde_json::to_vec_pretty(&contents(&database).await).unwrap();
    for (extension, bytes) in [("db", bytes), ("json", json)] {
        let mut file = std::fs::File::create_new(fixture(&format!("store-v{format}.{extension}")))
            .expect("this format has its fixture");
        std::io::Write::write_all(&mut file, &bytes).unwrap();
    }
}
