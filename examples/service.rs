//! Callboard inside a larger service, which has its own routes, authentication, audit trail and ractor supervisor.
//!
//! ```sh
//! SERVICE_KEY=s3cret ADMIN_KEY=t0p cargo run --example service
//! curl -H 'x-api-key: s3cret' localhost:3000/agents/api/tasks -d '{"agentId": "shout", "prompt": "places"}'
//! curl -H 'x-api-key: t0p' -X PUT localhost:3000/greeters/hello
//! curl -H 'x-api-key: s3cret' localhost:3000/ask/hello -d Ada
//! curl -H 'x-api-key: t0p' -X DELETE localhost:3000/greeters/hello
//! ```

#![allow(clippy::print_stdout)]

use std::{io, sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::{Path, Request, State},
    http::StatusCode,
    middleware::map_request_with_state,
    routing::{post, put},
};
use callboard::{
    Caller, Error, Hook, PendingCall, PendingTurn, Runtime, agent_fn, async_trait,
    http::{Refusal, Server},
};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::{io::AsyncWriteExt, sync::Mutex};

/// How long running turns have at a stop, and then open requests.
const GRACE: Duration = Duration::from_secs(10);

/// The service's own supervisor. Like any ractor actor by default, it stops when its child does.
struct Service;

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for Service {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

/// Writes down each prompt and tool call before it happens, and refuses what it could not write down.
/// `Runtime::events` would not do: it skips what a slow reader has missed.
struct Audit(Mutex<tokio::io::Stdout>);

impl Audit {
    async fn write(&self, entry: Value) -> callboard::Result<()> {
        let unwritten = |error| Error::internal(format!("the audit trail cannot be written: {error}"));
        let mut trail = self.0.lock().await;
        trail.write_all(format!("{entry}\n").as_bytes()).await.map_err(unwritten)?;
        trail.flush().await.map_err(unwritten)
    }
}

#[async_trait]
impl Hook for Audit {
    async fn before_turn(&self, turn: &mut PendingTurn) -> callboard::Result<()> {
        let (caller, session) = (turn.caller().name(), turn.session());
        self.write(json!({"caller": caller, "agent": session.agent_id, "session": session.id, "turn": turn.id()})).await
    }

    async fn before_tool_call(&self, call: &mut PendingCall) -> callboard::Result<()> {
        self.write(json!({"caller": call.caller().name(), "server": call.server(), "tool": call.name()})).await
    }
}

/// Of all that serves a request, only this has the handle that may do anything.
struct Door {
    runtime: Runtime,
    keys: Vec<(String, Caller)>,
}

/// Callboard's routes get the `Caller`, and the service's own get a handle that is bound to it.
async fn sign_in(State(door): State<Arc<Door>>, mut request: Request) -> Result<Request, StatusCode> {
    let sent = request.headers().get("x-api-key").ok_or(StatusCode::UNAUTHORIZED)?.as_bytes();
    let holder = door.keys.iter().find(|(key, _)| sent.ct_eq(key.as_bytes()).into());
    // Without `remote`, a prompt could attach any file of this machine.
    let caller = holder.ok_or(StatusCode::UNAUTHORIZED)?.1.clone().remote();
    request.extensions_mut().insert(door.runtime.as_caller(caller.clone()));
    request.extensions_mut().insert(caller);
    Ok(request)
}

async fn ask(
    Extension(runtime): Extension<Runtime>,
    Path(agent): Path<String>,
    prompt: String,
) -> Result<String, Refusal> {
    Ok(runtime.delegate(agent.as_str(), prompt).await?.text)
}

fn admins_only(runtime: &Runtime) -> callboard::Result<()> {
    runtime.caller().only().map_or(Ok(()), |_| Err(Error::not_allowed("only an admin may change the greeters")))
}

async fn add_greeter(Extension(runtime): Extension<Runtime>, Path(word): Path<String>) -> Result<StatusCode, Refusal> {
    admins_only(&runtime)?;
    let greeter = agent_fn(word.clone(), move |turn| std::future::ready(Ok(format!("{word}, {}", turn.prompt()))));
    Ok(runtime.add_agent(greeter).map_or(StatusCode::CONFLICT, |()| StatusCode::CREATED))
}

async fn drop_greeter(Extension(runtime): Extension<Runtime>, Path(word): Path<String>) -> Result<StatusCode, Refusal> {
    admins_only(&runtime)?;
    Ok(if runtime.remove_agent(&word).await { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND })
}

/// Resolves at Ctrl-C, or at SIGTERM, by which systemd, Docker and Kubernetes stop a service.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Before any thread starts. It lets Callboard clean up after workers even if this process is killed.
    callboard::process::reap_if_asked();
    serve()
}

#[tokio::main]
async fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let secret = |name| std::env::var(name).ok().filter(|key| !key.is_empty());
    let mut keys = vec![(secret("SERVICE_KEY").ok_or("set SERVICE_KEY to a secret")?, Caller::named("user"))];
    keys.extend(secret("ADMIN_KEY").map(|key| (key, Caller::named("admin").admin())));
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let signal = stop_signal()?;

    let (supervisor, supervisor_ended) = Actor::spawn(None, Service, ()).await?;
    let shout = agent_fn("shout", |turn| async move { Ok(turn.prompt().to_uppercase()) });
    let audit = Audit(Mutex::new(tokio::io::stdout()));
    let runtime = Runtime::builder().supervisor(supervisor.get_cell()).agent(shout).hook(audit).start().await?;
    runtime.expect_callers(keys.iter().map(|(_, caller)| caller));

    // The layer comes last, since it guards only the routes above it.
    let app = Router::new()
        .route("/ask/{agent}", post(ask))
        .route("/greeters/{word}", put(add_greeter).delete(drop_greeter))
        .nest_service("/agents", Server::new(runtime.clone()).router()?)
        .layer(map_request_with_state(Arc::new(Door { runtime: runtime.clone(), keys }), sign_in));
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let (close, closed) = tokio::sync::oneshot::channel::<()>();
    let serving =
        tokio::spawn(axum::serve(listener, app).with_graceful_shutdown(async { drop(closed.await) }).into_future());

    signal.await;
    // Callboard stops first: that ends its event streams, which axum would wait on for ever.
    runtime.shutdown(GRACE).await;
    drop(close);
    // So it would on a client that never finishes its request.
    let _ = tokio::time::timeout(GRACE, serving).await;
    Ok(supervisor_ended.await?)
}
