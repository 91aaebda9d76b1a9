//! The dialect of workers written for `mcp-agentic`: four requests, no handshake, no streaming and no restore.

use std::sync::Arc;

use async_trait::async_trait;
use callboard_actors::{
    Attachment, Error, Reason, Reply, Result, RuntimeParams, SessionInfo, TurnInput,
    link::{Attempt, Connection, Fault},
    rules::Policy,
    worker::{Applied, Feed, Update, Wire},
};
use serde_json::{Value, json};

use super::{
    Worker,
    acp::{ignored_params, usage_of},
    channel::Channel,
};

pub(super) struct Stdiobus(Channel);

impl Stdiobus {
    pub async fn connect(worker: &Worker, policy: &Policy, attempt: &Attempt) -> Result<Self> {
        Channel::open(worker, policy, attempt, Arc::new(())).await.map(Self)
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value, Fault> {
        self.0.call(method, params, |refusal| self.0.refused(method, &refusal)).await
    }
}

#[async_trait]
impl Connection for Stdiobus {
    async fn lost(&self) -> Error {
        self.0.lost().await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}

#[async_trait]
impl Wire for Stdiobus {
    fn can_unload(&self) -> bool {
        false
    }

    fn streams(&self) -> bool {
        false
    }

    fn trails(&self) -> bool {
        false
    }

    fn keeps_cost(&self) -> bool {
        false
    }

    async fn open(&self, _: &SessionInfo, _: &RuntimeParams) -> Result<String, Fault> {
        self.0.session_id(&self.call("session/new", json!({"agentId": self.0.id})).await?)
    }

    async fn restore(&self, _: &str, _: &SessionInfo, _: &RuntimeParams) -> Result<(), Fault> {
        Err(Fault::Failed(Error::agent("the stdiobus dialect cannot restore a session")))
    }

    async fn configure(&self, _: &str, params: &RuntimeParams) -> Result<Applied, Fault> {
        Ok(Applied { model: None, warnings: ignored_params(&self.0.id, params, &[]).into_iter().collect() })
    }

    async fn prompt(&self, remote: &str, input: &TurnInput, feed: &Feed) -> Result<Reply, Fault> {
        let mut text = input.prompt.clone();
        let mut left_out = 0;
        for attachment in &input.attachments {
            match attachment {
                Attachment::Text { text: more } => text.extend(["\n\n", more]),
                _ => left_out += 1,
            }
        }
        if left_out > 0 {
            let warning = format!("worker {:?} takes only text, so {left_out} attachment(s) were left out", self.0.id);
            feed.send(Update::Warning(warning)).await;
        }
        let answer = self.call("session/prompt", json!({"sessionId": remote, "input": text})).await?;
        if let Some(usage) = usage_of(&answer["usage"]) {
            feed.send(Update::Usage(usage)).await;
        }
        let stop_reason = answer["stopReason"].as_str();
        if stop_reason.is_none() && !answer["text"].is_string() {
            let message = format!("worker {:?} answered session/prompt with neither text nor stopReason", self.0.id);
            return Err(Fault::Failed(Reason::BadResponse.error(message)));
        }
        let mut reply = Reply::from(answer["text"].as_str().unwrap_or_default());
        reply.stop_reason = stop_reason.map(super::acp::stop_reason).unwrap_or_default();
        Ok(reply)
    }

    async fn steer(&self, _: &str, _: &str) -> bool {
        false
    }

    async fn cancel(&self, remote: &str) {
        let _ = self.call("session/cancel", json!({"sessionId": remote})).await;
    }

    async fn release(&self, remote: &str) {
        let _ = self.call("session/close", json!({"sessionId": remote})).await;
    }

    fn with_stderr(&self, message: &str) -> String {
        self.0.with_stderr(message)
    }
}
