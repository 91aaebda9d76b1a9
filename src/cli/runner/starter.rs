//! The side of the process that took the turn.

use std::{io, process::Stdio, time::Duration};

use async_trait::async_trait;
use callboard_actors::{NodeId, Reservation, Runner, RunnerStatus, supervision::Task};
use futures::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::timeout};

use super::{DETACH, signs};
use crate::{
    Config, Error, Reason, Result, SessionId,
    platform::own,
    wire::rpc::{self, CallError, Peer},
};

/// How long a runner has to answer, which takes in the time for the last one to exit and for this one to open the store.
const DEADLINE: Duration = Duration::from_secs(30);

/// Starts a runner when one is needed, and so has at most one.
pub(in crate::cli) struct Starter {
    /// What a runner is started with. With a store in memory there can be none.
    start: Option<Value>,
    current: Mutex<Option<Connection>>,
}

struct Connection {
    peer: Peer,
    /// The answers come only while this reads.
    _reading: Task,
}

#[derive(Deserialize)]
struct Expecting {
    node: NodeId,
    ticket: u64,
}

impl Starter {
    pub fn new(config: &Config) -> Self {
        let start = (config.store() != "memory").then(|| json!({"flags": config.flags, "files": config.files}));
        Self { start, current: Mutex::default() }
    }

    async fn expect(&self, start: &Value, session: &SessionId) -> Result<(Peer, Value)> {
        let (mut current, wish) = (self.current.lock().await, json!({"sessionId": session}));
        if let Some(Connection { peer, .. }) = &*current {
            match peer.call("expect", wish.clone()).await {
                // One that is exiting leaves the call unanswered until it is gone, so two never live at once.
                Err(CallError::Gone | CallError::Unsent) => {}
                answer => return Ok((peer.clone(), answer.map_err(explain)?)),
            }
        }
        let connection = spawn().await.map_err(|error| failed(&format!("could not be started: {error}")))?;
        connection.peer.call("start", start.clone()).await.map_err(explain)?;
        let Connection { peer, .. } = current.insert(connection);
        Ok((peer.clone(), peer.call("expect", wish).await.map_err(explain)?))
    }
}

#[async_trait]
impl Runner for Starter {
    async fn reserve(&self, session: &SessionId) -> Result<Reservation> {
        let start = self.start.as_ref().ok_or_else(|| {
            Error::config(
                "a background turn outlives this process, and the store \"memory\" does not; use the store \"sqlite\", \
                 or background: false",
            )
        })?;
        let silent = |_| failed(&format!("did not answer within {} s", DEADLINE.as_secs()));
        let (peer, answer) = timeout(DEADLINE, self.expect(start, session)).await.map_err(silent)??;
        let Expecting { node, ticket } = serde_json::from_value(answer).map_err(|error| failed(&error.to_string()))?;
        // The turn is the runner's whatever it answers. If it has died, the store says what became of the turn.
        let handing = async move { drop(timeout(DEADLINE, peer.call("take", json!({"ticket": ticket}))).await) };
        Ok(Reservation { node, handing: handing.boxed() })
    }

    async fn living(&self) -> Vec<RunnerStatus> {
        if self.start.is_none() {
            return Vec::new();
        }
        tokio::task::spawn_blocking(signs::living).await.unwrap_or_default()
    }
}

async fn spawn() -> io::Result<Connection> {
    let mut command = tokio::process::Command::from(own::program("callboard")?);
    // A client waits for the end of its server's stderr, so the runner must not keep that open.
    let mut between = command.arg(DETACH).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (output, input) = between.stdout.take().zip(between.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    // Only once the go-between has gone is the runner out of this process's tree.
    between.wait().await?;
    let (peer, mut inbox) = rpc::connect(output, input);
    let reading = tokio::spawn(async move { while inbox.next().await.is_some() {} });
    Ok(Connection { peer, _reading: Task::new(reading) })
}

fn explain(error: CallError) -> Error {
    match error {
        CallError::Refused(refusal) => {
            serde_json::from_value(refusal.data).unwrap_or_else(|_| failed(&refusal.message))
        }
        CallError::Unsent | CallError::Gone => failed("ended at once"),
    }
}

fn failed(how: &str) -> Error {
    let log = signs::log().map(|log| format!("; its log is {}", log.display())).unwrap_or_default();
    Reason::StartFailed.error(format!("the process that runs background turns {how}{log}"))
}
