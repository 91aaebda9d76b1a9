//! The client side of the Agent Client Protocol, version 1.
//!
//! Messages are read field by field from JSON values, because real agents send kinds and shapes that the
//! specification does not list, and one of those must not cost a turn.

mod content;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod known;
mod loopholes;
mod own_files;
mod policy;
mod routes;
mod session;
mod settings;
mod signals;
mod updates;

use std::sync::Arc;

use async_trait::async_trait;
use callboard_actors::{
    Error, ErrorKind, Reason, Reply, Result, RuntimeParams, SessionInfo, StopReason, TurnInput,
    link::{Attempt, Connection, Fault},
    rules::Policy,
    worker::{Applied, Feed, Update, Wire},
};
use serde_json::{Value, json};

pub(crate) use self::content::text_of;
use self::routes::Routes;
pub(super) use self::{
    settings::ignored_params,
    updates::{stop_reason, usage_of},
};
use super::{Worker, channel::Channel};
use crate::wire::rpc::{INTERNAL_ERROR, METHOD_NOT_FOUND, Refusal};

pub(crate) const PROTOCOL_VERSION: u64 = 1;
pub(crate) const AUTH_REQUIRED: i64 = -32000;

pub(super) struct Acp {
    worker: Arc<Worker>,
    /// What binds every session of this process.
    policy: Arc<Policy>,
    channel: Channel,
    routes: Arc<Routes>,
    /// The agent's answer to `initialize`.
    greeting: Value,
}

impl Acp {
    pub async fn connect(worker: Arc<Worker>, policy: Arc<Policy>, attempt: &Attempt) -> Result<Self> {
        let routes = Arc::new(Routes::default());
        let channel = Channel::open(&worker, &policy, attempt, routes.clone()).await?;
        let mut acp = Self { worker, policy, channel, routes, greeting: Value::Null };
        match acp.handshake(attempt).await {
            Ok(()) => Ok(acp),
            Err(error) => {
                let silent = error.kind() == ErrorKind::Timeout;
                let error = if silent { error.map_message(|message| acp.explain_silence(message)) } else { error };
                acp.channel.close().await;
                Err(error)
            }
        }
    }

    async fn handshake(&mut self, attempt: &Attempt) -> Result<()> {
        let client = json!({"name": "callboard", "version": env!("CARGO_PKG_VERSION")});
        // An agent that may not send notices puts them in its answer.
        let can = json!({"session": {"notices": {}}});
        let hello = json!({"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": can, "clientInfo": client});
        self.greeting = attempt.within("answer initialize", self.call_alone("initialize", hello)).await?;
        let version = &self.greeting["protocolVersion"];
        if version != PROTOCOL_VERSION {
            let message = format!("worker {:?} speaks ACP version {version}, and Callboard only 1", self.worker.id);
            return Err(Reason::UnsupportedVersion.error(message));
        }
        if let Some(method) = &self.worker.config.auth_method {
            attempt.within("finish its login", self.call_alone("authenticate", json!({"methodId": method}))).await?;
        }
        Ok(())
    }

    /// A call for the time before the link watches the channel.
    async fn call_alone(&self, method: &str, params: Value) -> Result<Value> {
        let answered = async {
            match self.call(method, params).await {
                Ok(answer) => Ok(answer),
                Err(Fault::Failed(error)) => Err(error),
                // `lost` is about to say why, with the exit status and the last lines on stderr.
                Err(Fault::Unsent | Fault::Gone) => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            answer = answered => answer,
            cause = self.channel.lost() => Err(cause),
        }
    }

    fn explain_silence(&self, message: &str) -> String {
        let id = &self.worker.id;
        let advice =
            format!("check that it is logged in and started in ACP mode, or raise workers.{id}.startTimeoutMs");
        self.channel.with_stderr(&format!("{message}; {advice}"))
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value, Fault> {
        self.channel.call(method, params, |refusal| self.explain(method, &refusal)).await
    }

    fn explain(&self, method: &str, refusal: &Refusal) -> Error {
        let id = &self.worker.id;
        if signals::is_out_of_quota(refusal) {
            return Reason::QuotaExhausted.error(format!(
                "worker {id:?} has used up its quota: {}; wait until it is renewed, add credit, or use another agent",
                self.channel.words_of(refusal)
            ));
        }
        if matches!(refusal.code, AUTH_REQUIRED | 401) {
            let ways = self.greeting["authMethods"].as_array().into_iter().flatten().take(10).map(|way| {
                let words = ["name", "description"].into_iter().filter_map(|key| way[key].as_str()).collect::<Vec<_>>();
                format!("\n- {} (authMethod {})", callboard_actors::headline(&words.join(": "), 300), way["id"])
            });
            let message = format!(
                "worker {id:?} needs a login: {}. Log in with the agent's own command, or name its API key in \
                 workers.{id}.env, since keys are not inherited.{}",
                self.channel.words_of(refusal),
                ways.collect::<String>()
            );
            return Reason::AuthRequired.error(message);
        }
        if method == "initialize" && refusal.code == METHOD_NOT_FOUND {
            let message = format!(
                "worker {id:?} does not know initialize, so it is no ACP agent; if it was written for mcp-agentic, \
                 set workers.{id}.protocol to \"stdiobus\""
            );
            return Reason::NotAcp.error(message);
        }
        self.channel.refused(method, refusal)
    }

    /// Whether the agent declared the capability at this JSON pointer, as `true` or as an object.
    fn can(&self, pointer: &str) -> bool {
        self.greeting["agentCapabilities"].pointer(pointer).is_some_and(|can| can == true || can.is_object())
    }
}

#[async_trait]
impl Connection for Acp {
    async fn lost(&self) -> Error {
        self.channel.lost().await
    }

    async fn close(&self) {
        self.channel.close().await;
    }
}

#[async_trait]
impl Wire for Acp {
    fn can_unload(&self) -> bool {
        self.can("/sessionCapabilities/close") && (self.can("/sessionCapabilities/resume") || self.can("/loadSession"))
    }

    fn streams(&self) -> bool {
        true
    }

    fn trails(&self) -> bool {
        self.known().is_some_and(|known| known.trails)
    }

    fn keeps_cost(&self) -> bool {
        self.known().is_some_and(|known| known.keeps_cost)
    }

    async fn open(&self, session: &SessionInfo, params: &RuntimeParams) -> Result<String, Fault> {
        self.set_up("session/new", None, session, params).await
    }

    async fn restore(&self, remote: &str, session: &SessionInfo, params: &RuntimeParams) -> Result<(), Fault> {
        let mut failure = Error::agent("it offers neither session/resume nor session/load");
        for (method, capability) in
            [("session/resume", "/sessionCapabilities/resume"), ("session/load", "/loadSession")]
        {
            if !self.can(capability) {
                continue;
            }
            match self.set_up(method, Some(remote), session, params).await {
                Ok(_) => {
                    if method == "session/load" {
                        self.routes.outlast_replay(remote).await;
                    }
                    return Ok(());
                }
                Err(Fault::Failed(error)) if error.kind() != ErrorKind::Auth => failure = error,
                Err(fault) => return Err(fault),
            }
        }
        Err(Fault::Failed(failure))
    }

    async fn configure(&self, remote: &str, params: &RuntimeParams) -> Result<Applied, Fault> {
        self.apply(remote, params).await
    }

    async fn prompt(&self, remote: &str, input: &TurnInput, feed: &Feed) -> Result<Reply, Fault> {
        let (mut blocks, left_out) = content::blocks(input, |kind| self.can(&format!("/promptCapabilities/{kind}")));
        blocks.extend(self.role_block(remote));
        for what in left_out {
            feed.send(Update::Warning(format!("worker {:?} {what}", self.worker.id))).await;
        }
        self.routes.begin_prompt(remote, feed);
        let answer = self.call("session/prompt", json!({"sessionId": remote, "prompt": blocks})).await;
        let (failure, answer) = (self.routes.end_prompt(remote), answer?);
        if let Some(usage) = usage_of(&answer["usage"]) {
            feed.send(Update::Usage(usage)).await;
        }
        let stop_reason = answer["stopReason"].as_str().map(stop_reason).unwrap_or_default();
        match failure.filter(|_| stop_reason != StopReason::Cancelled) {
            Some(words) => {
                let refusal = Refusal::new(INTERNAL_ERROR, format!("its model's call failed. {}", words.trim()));
                Err(Fault::Failed(self.explain("session/prompt", &refusal)))
            }
            None => Ok(stop_reason.into()),
        }
    }

    async fn steer(&self, remote: &str, message: &str) -> bool {
        if self.greeting["_meta"]["steering"]["supported"] != true {
            return false;
        }
        // Without this an agent whose turn has just ended starts one of its own, which no answer would end.
        let meta = json!({"steering": {"idleBehavior": "promptRequired"}});
        let request = json!({"sessionId": remote, "prompt": [{"type": "text", "text": message}], "_meta": meta});
        let answer = self.call("_session/steering", request).await;
        answer.is_ok_and(|answer| answer["outcome"] == "injected" || answer["outcome"] == "startedNewTurn")
    }

    async fn cancel(&self, remote: &str) {
        self.channel.peer.notify("session/cancel", json!({"sessionId": remote})).await;
    }

    async fn release(&self, remote: &str) {
        self.routes.remove(remote);
        if self.can("/sessionCapabilities/close") {
            let _ = self.call("session/close", json!({"sessionId": remote})).await;
        }
    }

    fn with_stderr(&self, message: &str) -> String {
        self.channel.with_stderr(message)
    }
}
