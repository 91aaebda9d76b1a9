//! Callboard inside a larger service, which has its own routes, its own authentication and its own ractor supervisor.
//!
//! ```sh
//! SERVICE_KEY=s3cret cargo run --example service
//! curl -H 'x-api-key: s3cret' localhost:3000/agents/api/tasks -d '{"agentId": "shout", "prompt": "places"}'
//! curl -H 'x-api-key: s3cret' -X PUT localhost:3000/greeters/hello
//! curl -H 'x-api-key: s3cret' localhost:3000/agents/api/tasks -d '{"agentId": "hello", "prompt": "Ada"}'
//! curl -H 'x-api-key: s3cret' -X DELETE localhost:3000/greeters/hello
//! ```

#![allow(clippy::print_stdout)]

use std::time::Duration;

use axum::{
    Router,
    extract::{Path, Request, State},
    http::StatusCode,
    middleware::map_request_with_state,
    routing::put,
};
use callboard::{Caller, Event, Runtime, RuntimeEvent, agent_fn, http::Server};
use futures::StreamExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use subtle::ConstantTimeEq;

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

/// The service decides who is calling, and tells Callboard with a `Caller`.
async fn sign_in(State(key): State<String>, mut request: Request) -> Result<Request, StatusCode> {
    let sent = request.headers().get("x-api-key").ok_or(StatusCode::UNAUTHORIZED)?;
    if sent.as_bytes().ct_ne(key.as_bytes()).into() {
        return Err(StatusCode::UNAUTHORIZED);
    }
    request.extensions_mut().insert(Caller::named("the key's holder"));
    Ok(request)
}

async fn add_greeter(State(runtime): State<Runtime>, Path(word): Path<String>) -> StatusCode {
    let greeter = agent_fn(word.clone(), move |turn| std::future::ready(Ok(format!("{word}, {}", turn.prompt()))));
    runtime.add_agent(greeter).map_or(StatusCode::CONFLICT, |()| StatusCode::CREATED)
}

async fn remove_greeter(State(runtime): State<Runtime>, Path(word): Path<String>) -> StatusCode {
    if runtime.remove_agent(&word).await { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Before any thread starts. It lets Callboard clean up after workers even if this process is killed.
    callboard::process::reap_if_asked();
    serve()
}

#[tokio::main]
async fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let key = std::env::var("SERVICE_KEY").ok().filter(|key| !key.is_empty()).ok_or("set SERVICE_KEY to a secret")?;
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());

    let (supervisor, supervisor_ended) = Actor::spawn(None, Service, ()).await?;
    let shout = agent_fn("shout", |turn| async move { Ok(turn.prompt().to_uppercase()) });
    let runtime = Runtime::builder().supervisor(supervisor.get_cell()).agent(shout).start().await?;

    let audit = tokio::spawn(runtime.events().for_each(async |event| {
        if let RuntimeEvent::Session { session, entry, .. } = event
            && let Event::Finished(outcome) = entry.event
        {
            println!("{} finished a turn: {}", session.agent_id, outcome.stop_reason);
        }
    }));

    let app = Router::new()
        .route("/greeters/{word}", put(add_greeter).delete(remove_greeter))
        .nest_service("/agents", Server::new(runtime.clone()).router()?)
        .layer(map_request_with_state(key, sign_in))
        .with_state(runtime.clone());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);

    // Callboard stops first: that ends its event streams, which axum would wait on for ever.
    let stop = async move {
        let _ = tokio::signal::ctrl_c().await;
        runtime.shutdown(Duration::from_secs(10)).await;
    };
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;
    tokio::try_join!(audit, supervisor_ended)?;
    Ok(())
}
