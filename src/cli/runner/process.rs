//! The runner itself.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::{Value, json};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use super::{Start, signs};
use crate::{
    Error, Result, Runtime, SessionId,
    cli::{lifetime::briefly, logging},
    platform::{detach, own, signals::termination},
    wire::rpc::{self, INTERNAL_ERROR, Inbox, Incoming, Peer, Refusal},
};

/// How long it stays with nothing to do, so that a caller's next turn finds its workers running.
const LINGER: Duration = Duration::from_secs(1);
/// How long it expects a turn from a starter that lives and says no more. Storing one can take two hooks of 30 s.
const EXPECTING: Duration = Duration::from_secs(90);

pub(super) async fn serve() -> Result<()> {
    let signal = termination();
    own::call_itself("cb-runner");
    logging::start("info,rmcp=off,deadpool=off", signs::open_log);
    // Nobody reads its stderr.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    let (peer, mut inbox) = rpc::connect(tokio::io::stdin(), tokio::io::stdout());
    let Some(Incoming::Request { id, params, .. }) = inbox.next().await else { return Ok(()) };
    let (runtime, _alive) = match start(params).await {
        Ok(started) => started,
        Err(error) => {
            tracing::error!("a runner could not start: {error}");
            peer.answer(id, Err(refusal(&error))).await;
            return Err(error);
        }
    };
    peer.answer(id, Ok(Value::Null)).await;
    let pid = std::process::id();
    tracing::info!(pid, "a runner has started");
    if detach::has_failed() {
        tracing::warn!(pid, "the runner is in a job object that it may not leave, and may end with its client");
    }
    tokio::select! {
        () = attend(&runtime, &peer, &mut inbox) => tracing::info!(pid, "the runner has no more to do"),
        _ = signal => tracing::warn!(pid, "the runner was told to stop"),
    }
    runtime.shutdown(Duration::ZERO).await;
    Ok(())
}

async fn start(params: Value) -> Result<(Runtime, signs::Alive)> {
    // serde's message could repeat a secret.
    let Start { flags, files } =
        serde_json::from_value(params).map_err(|_| Error::internal("its config did not arrive"))?;
    let alive = signs::Alive::announce()?;
    let runtime = briefly(&mut flags.config_from(files)?).await?.start().await?;
    Ok((runtime, alive))
}

/// Takes the starter's calls, for as long as there is a turn to run or to expect.
async fn attend(runtime: &Runtime, peer: &Peer, inbox: &mut Inbox) {
    let (mut jobs, mut expected, mut tickets, mut has_starter) =
        (FuturesUnordered::new(), HashMap::new(), 0u64.., true);
    // Its first turn is still to come, however slow the starter is.
    let mut idle = pin!(sleep(EXPECTING));
    loop {
        tokio::select! {
            biased;
            Some(()) = jobs.next() => {}
            incoming = inbox.next(), if has_starter => match incoming {
                Some(Incoming::Request { id, method, params }) if method == "expect" => match has_room(runtime).await {
                    Ok(()) => {
                        let (ticket, (take, taken)) = (tickets.next(), oneshot::channel());
                        expected.retain(|_, take: &mut oneshot::Sender<Value>| !take.is_closed());
                        expected.insert(ticket, take);
                        jobs.push(see_through(runtime, peer, params["sessionId"].as_str().unwrap_or_default().into(), taken));
                        peer.answer_now(id, Ok(json!({"node": runtime.node(), "ticket": ticket})));
                    }
                    Err(error) => peer.answer_now(id, Err(refusal(&error))),
                },
                Some(Incoming::Request { id, params, .. }) => {
                    let told = expected.remove(&params["ticket"].as_u64()).map(|take| take.send(id.clone()));
                    if !matches!(told, Some(Ok(()))) {
                        peer.answer_now(id, Ok(Value::Null));
                    }
                }
                Some(_) => {}
                // It may have been killed after it had stored a turn, so each session that was expected is looked at.
                None => (has_starter, expected) = (false, HashMap::new()),
            },
            () = &mut idle, if jobs.is_empty() => if is_idle(runtime).await {
                return;
            },
        }
        idle.set(sleep(LINGER));
    }
}

/// Runs the turn that the starter stores in `session`. `taken` gives the id of the call that says so.
async fn see_through(runtime: &Runtime, peer: &Peer, session: SessionId, taken: oneshot::Receiver<Value>) {
    let call = timeout(EXPECTING, taken).await;
    if let Err(error) = runtime.take_handed(&session).await {
        tracing::warn!(%session, %error, "a turn is taken up when the store works again");
    }
    if let Ok(Ok(id)) = call {
        peer.answer_now(id, Ok(Value::Null));
    }
    runtime.outlast(&session).await;
}

async fn has_room(runtime: &Runtime) -> Result<()> {
    let requests = runtime.health().await?.requests;
    let full =
        format!("{} background turns are running (limits.maxConcurrentRequests); try again later", requests.active);
    if requests.active < requests.capacity { Ok(()) } else { Err(Error::overloaded(full)) }
}

/// A worker may go on after its turn, in one that nobody handed over.
async fn is_idle(runtime: &Runtime) -> bool {
    runtime.health().await.ok().is_none_or(|health| health.requests.active + health.requests.waiting == 0)
}

fn refusal(error: &Error) -> Refusal {
    Refusal { code: INTERNAL_ERROR, message: error.to_string(), data: crate::api::json(error) }
}
