//! The sessions that the fixture of each store format holds, and what must become of them.
//!
//! A `store` here is a function that gives a builder the store under test.

use std::time::Duration;

use callboard::{
    Attachment, Builder, Caller, ListQuery, NewSession, Opaque, PermissionRequest, PlanStep, Price, Prompt, Runtime,
    StatusQuery, ToolCall, ToolResult, Usage, agent_fn,
};
use serde_json::{Value, json};

use super::{assert_holds, fixture, read_json};
use crate::{
    runtime::{Scripted, hang, session},
    support::{PATIENCE, soon},
};

/// Everything that a reader can see.
pub async fn contents(store: &impl AsyncFn(Builder) -> Builder) -> Value {
    let runtime = store(Runtime::builder()).await.start().await.unwrap();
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

fn keyed() -> Prompt {
    Prompt::new("one").with_idempotency_key("key").with_attachment(Attachment::image("data:image/png;base64,AA=="))
}

/// Checks a store against the fixture `read_back`, and then takes up its queued prompt, its history and its key.
pub async fn assert_opens_whole_and_goes_on(store: &impl AsyncFn(Builder) -> Builder, read_back: &str) {
    let expected = read_json(&fixture(read_back));
    assert_holds(&contents(store).await, &expected, "sessions");

    let agent = Scripted::default();
    let runtime = store(agent.builder()).await.start().await.unwrap();
    let busy = expected[0]["summary"]["sessionId"].as_str().unwrap().into();
    assert_eq!(soon(runtime.prompt(&busy, "recall")).await.unwrap().text, "hang|so far|queued|QUEUED");
    assert_eq!(soon(runtime.delegate("actor", keyed())).await.unwrap().text, "ONE");
    assert_eq!(agent.notes(), ["queued", "recall"]);
    runtime.shutdown(PATIENCE).await;
}

/// Leaves sessions in every state, and events of every kind.
pub async fn fill(store: &impl AsyncFn(Builder) -> Builder) {
    // Sessions record the folder of their process. Only the writers of fixtures get here, each run by itself.
    std::env::set_current_dir("/").unwrap();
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
    let runtime = store(builder).await.start().await.unwrap();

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
}

/// These are not under `cluster::`, since every ignored test there is run.
#[cfg(all(unix, feature = "postgres"))]
pub mod postgres {
    use std::{path::Path, time::Duration};

    use callboard::{Builder, store::PostgresStore};

    use crate::{
        cluster::Database,
        release::{fixture, write_json_once, write_once},
    };

    pub fn store(database: &Database) -> impl AsyncFn(Builder) -> Builder {
        async |builder: Builder| {
            builder.store(PostgresStore::open(&database.url(), Duration::from_secs(120)).await.unwrap())
        }
    }

    pub async fn load(dump: &Path) -> Database {
        let database = Database::new().await;
        database.client().await.batch_execute(&std::fs::read_to_string(dump).unwrap()).await.unwrap();
        database
    }

    /// Plain SQL, without the commands of psql and the settings that only some servers know.
    pub fn dump(database: &Database) -> String {
        let mut command = std::process::Command::new("pg_dump");
        let output = command.args(["--inserts", "--no-owner", "--no-privileges", &database.url()]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let is_sql =
            |line: &&str| !line.is_empty() && !["--", "\\", "SET "].iter().any(|start| line.starts_with(start));
        String::from_utf8(output.stdout).unwrap().lines().filter(is_sql).flat_map(|line| [line, "\n"]).collect()
    }

    #[tokio::test]
    #[ignore = "writes the fixture of a new store format; run it once, with tests/it/cluster/run"]
    async fn write_the_postgres_fixture_of_this_format() {
        let database = Database::new().await;
        super::fill(&store(&database)).await;
        let format = database.number("SELECT version::bigint FROM callboard.format").await;
        write_once(&fixture(&format!("postgres-v{format}.sql")), dump(&database));
        write_json_once(&fixture(&format!("postgres-v{format}.json")), &super::contents(&store(&database)).await);
    }
}
