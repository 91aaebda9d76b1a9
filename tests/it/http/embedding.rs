//! Callboard as a guest in somebody else's process.

use std::time::Duration;

use axum::{Router, extract::Request, middleware::map_request};
use callboard::{Caller, Event, Runtime, RuntimeEvent, agent_fn, http::Server, workers::Worker};
use futures::StreamExt;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::listen;
use crate::support::{example, soon, until};

fn scripted(folder: &tempfile::TempDir) -> Worker {
    let command = example("scripted-worker").display().to_string();
    Worker::new("w", command).configure(|config| config.cwd = Some(folder.path().into()))
}

async fn answering(word: &'static str) -> Runtime {
    Runtime::builder().agent(agent_fn("a", move |_| async move { Ok(word) })).start().await.unwrap()
}

#[tokio::test]
async fn two_runtimes_nest_under_a_hosts_paths_and_authentication_and_do_not_meet() {
    async fn sign_in(mut request: Request) -> Request {
        let user = request.headers().get("x-user").map(|user| Caller::named(user.to_str().unwrap()));
        user.map(|caller| request.extensions_mut().insert(caller));
        request
    }
    let (left, right) = (answering("left").await, answering("right").await);
    let app = Router::new()
        .nest_service("/left", Server::new(left.clone()).router().unwrap())
        .nest("/teams/{team}/right", Server::new(right.clone()).router().unwrap())
        .layer(map_request(sign_in));
    let (listener, stranger) = listen().await;
    let _host = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, app).into_future()));
    let (ada, mut heard_right) = (stranger.with("x-user", "ada"), right.events());

    assert_eq!(stranger.get("/left/api/health").await.refusal().await, "401 bad_token");
    let task = json!({"prompt": "p", "idempotencyKey": "same"});
    let turn = ada.post("/left/api/tasks", task.clone()).await.ok().await;
    let session = format!("api/sessions/{}", turn["sessionId"].as_str().unwrap());
    assert_eq!(ada.get(&format!("/left/{session}")).await.ok().await["text"], "left");
    assert_eq!(ada.with("x-user", "bo").get(&format!("/left/{session}")).await.status, 404);
    assert_eq!(ada.get(&format!("/teams/t/right/{session}")).await.status, 404);
    assert!(!ada.get("/teams/t/right/metrics").await.text().await.contains("agent=\"a\""));
    for dashboard in ["/left", "/left/", "/teams/t/right"] {
        assert!(ada.get(dashboard).await.text().await.contains("<title>Callboard</title>"), "{dashboard}");
        let script = ada.get(&format!("{}/dashboard/main.js", dashboard.trim_end_matches('/'))).await;
        assert_eq!(script.header("content-type"), Some("text/javascript; charset=utf-8"));
    }

    left.shutdown(Duration::ZERO).await;
    assert_eq!(ada.get("/left/healthz").await.status, 503);
    assert_eq!(ada.post("/teams/t/right/api/tasks", task).await.ok().await["text"], "right");
    assert_eq!(ada.get(&format!("/teams/t/right/{session}")).await.ok().await["text"], "right");
    loop {
        if let Some(RuntimeEvent::Session { entry, .. }) = soon(heard_right.next()).await
            && let Event::Text { text, .. } = entry.event
        {
            break assert_eq!(text, "right");
        }
    }
}

#[tokio::test]
async fn agents_and_workers_come_and_go_while_it_runs() {
    let (runtime, folder) = (Runtime::builder().start().await.unwrap(), tempfile::tempdir().unwrap());
    let mut events = runtime.events();
    runtime.add_agent(agent_fn("late", |_| async { Ok("here") })).unwrap();
    runtime.add_worker(scripted(&folder)).unwrap();
    assert_eq!(soon(runtime.delegate("late", "p")).await.unwrap().text, "here");
    assert_eq!(soon(runtime.delegate("w", "p")).await.unwrap().text, "p");
    while !matches!(soon(events.next()).await.unwrap(), RuntimeEvent::Backend(backend) if backend.id == "w") {}

    for id in ["late", "w"] {
        assert!(soon(runtime.remove_agent(id)).await);
        assert_eq!(runtime.delegate(id, "p").await.unwrap_err().reason(), "agent_not_found");
    }
    assert_eq!(runtime.health().await.unwrap().workers, []);
    runtime.shutdown(Duration::ZERO).await;
    soon(events.count()).await;
}

/// A host's supervisor, which reports whether each child's end was clean.
struct Host(mpsc::UnboundedSender<bool>);

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for Host {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorTerminated(..) | SupervisionEvent::ActorFailed(..) = event {
            self.0.send(matches!(event, SupervisionEvent::ActorTerminated(..)))?;
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_hosts_supervisor_hears_of_a_shutdown() {
    let (report, mut ends) = mpsc::unbounded_channel();
    let (host, _) = Actor::spawn(None, Host(report), ()).await.unwrap();
    let runtime = Runtime::builder().supervisor(host.get_cell()).start().await.unwrap();
    assert_eq!(host.get_children().len(), 1);
    runtime.shutdown(Duration::ZERO).await;
    assert_eq!(soon(ends.recv()).await, Some(true));
    host.stop(None);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_end_of_a_hosts_supervisor_stops_the_workers_and_hangs_no_caller() {
    let (host, _) = Actor::spawn(None, Host(mpsc::unbounded_channel().0), ()).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let runtime = Runtime::builder().supervisor(host.get_cell()).worker(scripted(&folder)).start().await.unwrap();
    let worker = soon(runtime.delegate("w", "pid")).await.unwrap().text;
    let running = runtime.submit_task("w", "wait").await.unwrap();
    until(async || running.wait(Some(Duration::ZERO)).await.unwrap().text == "waiting").await;

    host.kill();
    until(async || !std::path::Path::new("/proc").join(&worker).exists()).await;
    assert!(soon(running.finished()).await.is_err());
    assert!(soon(runtime.delegate("echo", "p")).await.is_err());
    soon(runtime.shutdown(Duration::ZERO)).await;
}

/// Threads and children belong to the whole process, so this runs itself again as the only test in one.
#[cfg(target_os = "linux")]
#[test]
fn shutdown_leaves_no_task_thread_or_child() {
    const ALONE: &str = "CALLBOARD_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let name = "http::embedding::shutdown_leaves_no_task_thread_or_child";
        let state = tempfile::tempdir().unwrap();
        let output =
            alone.args(["--exact", name]).env(ALONE, "1").env("CALLBOARD_STATE_DIR", state.path()).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains(" 1 passed"), "{report}");
    }
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let has_children = || {
        let options = rustix::process::WaitIdOptions::EXITED
            | rustix::process::WaitIdOptions::NOHANG
            | rustix::process::WaitIdOptions::NOWAIT;
        rustix::process::waitid(rustix::process::WaitId::All, options).is_ok()
    };
    let before = threads();
    let mut tokio = tokio::runtime::Builder::new_current_thread();
    tokio.enable_all().thread_keep_alive(Duration::from_millis(10)).build().unwrap().block_on(async {
        let (config, folder) =
            (r#"{"store": "sqlite"}"#.parse::<callboard::Config>().unwrap(), tempfile::tempdir().unwrap());
        let runtime = config.builder().await.unwrap().worker(scripted(&folder)).start().await.unwrap();
        let (listener, client) = listen().await;
        let mut still_open = None;
        let stop = async {
            let session = client.session("w").await;
            let mut stream = client.get(&format!("{session}/events")).await;
            let prompt = json!({"sessionId": session.rsplit('/').next(), "prompt": "wait", "waitMs": 0});
            super::mcp::call(&client, "sessions_prompt", prompt).await;
            stream.through("text").await;
            assert!(has_children() && threads() > before);
            still_open = Some((stream, tokio::net::TcpStream::connect(client.address).await.unwrap()));
            runtime.shutdown(Duration::ZERO).await;
        };
        soon(Server::new(runtime.clone()).without_auth().serve(listener, stop)).await.unwrap();

        assert!(!has_children());
        until(async || tokio::runtime::Handle::current().metrics().num_alive_tasks() == 0).await;
        until(async || threads() == before).await;
    });
}

#[cfg(unix)]
#[tokio::test]
async fn the_example_service_bounds_its_callers_audits_each_prompt_and_stops_at_sigterm() {
    use tokio::io::{AsyncBufReadExt, BufReader};

    use crate::support::process::{Signal, signal};

    let mut command = tokio::process::Command::new(example("service"));
    command.arg("127.0.0.1:0").env("SERVICE_KEY", "user's").env("ADMIN_KEY", "admin's").kill_on_drop(true);
    let mut service = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(service.stdout.take().unwrap()).lines();
    let listening = soon(lines.next_line()).await.unwrap().unwrap();
    let stranger = super::Client::new(listening.rsplit('/').next().unwrap().parse().unwrap());
    let (user, admin) = (stranger.with("x-api-key", "user's"), stranger.with("x-api-key", "admin's"));

    assert_eq!(stranger.send("POST /ask/shout", "p").await.status, 401);
    assert_eq!(user.send("PUT /greeters/hello", "").await.status, 403);
    assert_eq!(user.send("DELETE /greeters/shout", "").await.status, 403);
    assert_eq!(user.send("POST /ask/hello", "Ada").await.refusal().await, "404 agent_not_found");
    assert_eq!(admin.send("PUT /greeters/hello", "").await.status, 201);
    assert_eq!(user.send("POST /ask/hello", "Ada").await.text().await, "hello, Ada");
    let turn = admin.post("/agents/api/tasks", json!({"agentId": "shout", "prompt": "p"})).await.ok().await;
    let session = format!("/agents/api/sessions/{}", turn["sessionId"].as_str().unwrap());
    assert_eq!(user.get(&session).await.status, 404);

    signal(service.id().unwrap(), Signal::TERM);
    assert_eq!(soon(service.wait()).await.unwrap().code(), Some(0));
    let mut audited = Vec::new();
    while let Some(line) = lines.next_line().await.unwrap() {
        let entry: serde_json::Value = serde_json::from_str(&line).unwrap();
        audited.push(json!([entry["caller"], entry["agent"]]));
    }
    assert_eq!(json!(audited), json!([["user", "hello"], ["admin", "shout"]]));
}
