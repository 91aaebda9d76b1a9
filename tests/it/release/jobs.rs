//! Runs, fan-outs and other keyed calls that a released server left in its store.
//!
//! A release's `jobs.db` and `jobs.sql` are the two stores. The JSON beside each has the calls that filled it, with
//! their results, and the status of every session that had come to rest.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use axum::{Json, Router, http::StatusCode, routing::post};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{assert_holds, of_this_release, read_json, releases, serve, write_json_once, write_once};
use crate::support::{Home, Server, until};

/// A home whose agent `writer` uses a model on loopback.
struct Stage {
    home: Home,
    /// The last message of each request to the model.
    heard: Arc<Mutex<Vec<String>>>,
    _model: AbortOnDropHandle<()>,
}

impl Stage {
    /// Unless it is `mended`, the model refuses the prompt `flaky`.
    async fn new(store: &str, mended: bool) -> Self {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let log = heard.clone();
        let answer = async move |Json(request): Json<Value>| {
            let said = &request["messages"].as_array().unwrap().last().unwrap()["content"];
            let said = said.as_str().or(said[0]["text"].as_str()).unwrap().to_owned();
            let text = match &said {
                said if said.contains("Greet the house") => {
                    json!({"name": "greet", "steps": [say("a", "welcome")]}).to_string()
                }
                said if said.contains("a long speech") => json!({"summary": "a short one"}).to_string(),
                said => format!("{} heard {said}", request["model"].as_str().unwrap()),
            };
            let status = if said == "flaky" && !mended { StatusCode::BAD_REQUEST } else { StatusCode::OK };
            log.lock().unwrap().push(said);
            let chunk = json!({
                "choices": [{"index": 0, "delta": {"content": text}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 10, "completion_tokens": 5},
            });
            let body = if status.is_success() { format!("data: {chunk}\n\ndata: [DONE]\n\n") } else { "no".into() };
            (status, [("content-type", "text/event-stream")], body)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = Router::new().route("/chat/completions", post(answer));
        let model = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        let provider = json!({"baseUrl": url, "apiKey": "test", "models": ["small", "large"], "maxRetries": 0});
        let home = Home::new(json!({"store": store, "providers": {"openai": provider}, "agents": {"writer": {}}}));
        Self { home, heard, _model: AbortOnDropHandle::new(model) }
    }

    fn database(&self) -> PathBuf {
        self.home.path().join("state/callboard.db")
    }

    fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }

    /// Makes the calls, stops the server, and gives what the fixture's JSON holds.
    async fn fill(&self) -> Value {
        let mut server = serve(&self.home, "core,specialists").await;
        let session = server.session("writer").await;
        let (mut calls, mut statuses) = (json!({}), Vec::new());
        for (key, tool, mut arguments) in calls_to_make(&session) {
            let options = if tool == "summarize" { &mut arguments["config"] } else { &mut arguments };
            options["idempotencyKey"] = key.into();
            let result = without_wording(server.call(tool, arguments.clone()).await);
            assert_eq!(result.get("error").is_some(), key == "failed", "{result}");
            calls[key] = json!({"tool": tool, "arguments": arguments, "result": result});
        }
        for id in sessions(&mut server).await.iter().filter(|id| **id != calls["gated"]["result"]["sessionId"]) {
            statuses.push(without_wording(server.call("sessions_status", json!({"sessionId": id})).await));
        }
        assert!(server.finish().await.success());
        json!({"calls": calls, "statuses": statuses})
    }
}

fn say(id: &str, prompt: &str) -> Value {
    json!({"id": id, "agentId": "writer", "inputs": {"prompt": prompt}})
}

/// Each call's idempotency key, tool and other arguments.
fn calls_to_make(session: &Value) -> [(&'static str, &'static str, Value); 7] {
    let (large, speech) = (json!({"model": "large"}), json!({"text": "a long speech", "brief": "short"}));
    let mut gate = say("b", "a.summary");
    gate["gate"] = "Go on?".into();
    let gated = json!({
        "recipe": {
            "steps": [{"id": "a", "specialist": "summarize", "inputs": speech}, gate, say("c", "payload.line")],
            "result": {"before": "b.text", "after": "c.text"},
        },
        "input": {"line": "curtain"}, "agentId": "writer", "runtimeParams": large, "metadata": {"ticket": 7},
        "cwd": "/", "budget": {"maxTokens": 1000},
    });
    let mut each = say("b", "item");
    (each["for_each"], each["max_parallel"]) = ("payload.lines".into(), 1.into());
    let failed = json!({
        "recipe": {"steps": [say("a", "first"), each, say("c", "a.text")]}, "input": {"lines": ["steady", "flaky"]},
    });
    let fanout = json!({
        "prompt": "look", "judgeAgentId": "writer", "cwd": "/",
        "attachments": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}],
        "targets": [{"agentId": "echo"}, {"agentId": "writer", "runtimeParams": large, "timeout": 60_000}],
    });
    let task = json!({
        "prompt": "a long speech", "agentId": "writer", "cwd": "/", "runtimeParams": large, "metadata": {"ticket": 8},
        "outputSchema": {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]},
    });
    [
        ("gated", "workflow_run", gated),
        ("failed", "workflow_run", failed),
        ("composed", "compose_and_run", json!({"use_case": "Greet the house"})),
        ("fanout", "tasks_fanout", fanout),
        ("specialist", "summarize", json!({"input": speech, "config": {"agentId": "writer", "runtimeParams": large}})),
        ("task", "tasks_delegate", task),
        ("prompt", "sessions_prompt", json!({"sessionId": session, "prompt": "places", "runtimeParams": large})),
    ]
}

/// A result without the sentences that are made anew for each reader.
fn without_wording(mut result: Value) -> Value {
    result.as_object_mut().unwrap().retain(|key, _| !matches!(key.as_str(), "next" | "activity"));
    result
}

async fn sessions(server: &mut Server) -> Vec<Value> {
    let page = server.call("sessions_list", json!({"limit": 1000})).await;
    page["sessions"].as_array().unwrap().iter().map(|session| session["sessionId"].clone()).collect()
}

/// Today's server, on a copy of a release's store.
pub struct Jobs {
    server: Server,
    stage: Stage,
    released: Value,
}

impl Jobs {
    async fn in_sqlite(release: &Path) -> Self {
        let stage = Stage::new("sqlite", true).await;
        std::fs::create_dir(stage.database().parent().unwrap()).unwrap();
        std::fs::copy(release.join("jobs.db"), stage.database()).unwrap();
        Self::start(stage, &release.join("jobs.db.json")).await
    }

    #[cfg(all(unix, feature = "postgres"))]
    pub async fn in_postgres(release: &Path) -> Self {
        let database = super::stored::postgres::load(&release.join("jobs.sql")).await;
        Self::start(Stage::new(&database.url(), true).await, &release.join("jobs.sql.json")).await
    }

    async fn start(stage: Stage, released: &Path) -> Self {
        Self { server: serve(&stage.home, "core,specialists").await, stage, released: read_json(released) }
    }

    /// The session's status, once `check` holds of it.
    async fn status_when(&mut self, id: &Value, check: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        until(async || {
            status = self.server.call("sessions_status", json!({"sessionId": id})).await;
            check(&status)
        })
        .await;
        status
    }

    pub async fn assert_the_gated_run_finishes(mut self) {
        let paused = self.released["calls"]["gated"]["result"].take();
        let id = &paused["sessionId"];
        let waiting = self.status_when(id, |status| status["stopReason"] != "running").await;
        assert_holds(&waiting["permission"], &paused["permission"], "permission");

        let permit = json!({"sessionId": id, "permissionId": paused["permission"]["permissionId"], "allow": true});
        let permitted = self.server.call("sessions_permit", permit).await;
        assert!(permitted.get("error").is_none(), "{permitted}");
        let turn = self.status_when(id, |status| status["done"] == true).await;
        let result = json!({"before": "large heard a short one", "after": "large heard curtain"});
        assert_eq!((&turn["result"], &turn["requestId"]), (&result, &paused["requestId"]), "{turn}");
        assert_eq!(turn["usage"]["inputTokens"], 30, "{turn}");
        assert_eq!(self.stage.heard(), ["curtain"]);
    }

    pub async fn assert_the_failed_run_continues(mut self) {
        let id = &self.released["calls"]["failed"]["result"]["sessionId"];
        let turn = self.server.call("workflow_run", json!({"run_id": id})).await;
        let items = json!([{"text": "small heard steady"}, {"text": "small heard flaky"}]);
        assert_holds(&turn["steps"]["b"]["items"], &items, &turn.to_string());
        assert_eq!(turn["text"], "small heard small heard first", "{turn}");
        assert_eq!(self.stage.heard(), ["flaky", "small heard first"]);
    }

    pub async fn assert_all_are_read_and_joined(mut self) {
        let released = self.released.take();
        let statuses = released["statuses"].as_array().unwrap();
        for status in statuses {
            let today = self.server.call("sessions_status", json!({"sessionId": status["sessionId"]})).await;
            assert_holds(&today, status, &format!("session {}", status["sessionId"]));
        }
        self.status_when(&released["calls"]["gated"]["result"]["sessionId"], |it| it["stopReason"] != "running").await;
        for (key, call) in released["calls"].as_object().unwrap() {
            let again = self.server.call(call["tool"].as_str().unwrap(), call["arguments"].clone()).await;
            assert_holds(&again, &call["result"], &format!("{again}: {key}"));
        }
        // The one more is the run at its gate.
        assert_eq!(sessions(&mut self.server).await.len(), statuses.len() + 1);
        assert_eq!(self.stage.heard(), [""; 0]);

        let by_name = self.server.call("workflow_run", json!({"name": "greet"})).await;
        assert_eq!(by_name["text"], "small heard welcome", "the composed recipe is lost: {by_name}");
    }
}

#[tokio::test]
async fn a_released_run_at_a_gate_finishes_without_repeating_a_step() {
    for release in releases() {
        Jobs::in_sqlite(&release).await.assert_the_gated_run_finishes().await;
    }
}

#[tokio::test]
async fn a_released_run_that_failed_can_be_continued() {
    for release in releases() {
        Jobs::in_sqlite(&release).await.assert_the_failed_run_continues().await;
    }
}

#[tokio::test]
async fn every_released_job_reads_as_it_did_and_its_key_joins_it() {
    for release in releases() {
        Jobs::in_sqlite(&release).await.assert_all_are_read_and_joined().await;
    }
}

#[tokio::test]
#[ignore = "writes fixtures; run it once, at a release"]
async fn capture_this_release() {
    let stage = Stage::new("sqlite", false).await;
    write_json_once(&of_this_release("jobs.db.json"), &stage.fill().await);
    write_once(&of_this_release("jobs.db"), std::fs::read(stage.database()).unwrap());
}

#[cfg(all(unix, feature = "postgres"))]
#[tokio::test]
#[ignore = "writes fixtures; run it once, at a release, with tests/it/cluster/run"]
async fn capture_this_release_in_postgres() {
    let database = crate::cluster::Database::new().await;
    write_json_once(&of_this_release("jobs.sql.json"), &Stage::new(&database.url(), false).await.fill().await);
    write_once(&of_this_release("jobs.sql"), super::stored::postgres::dump(&database));
}
