//! The way to one server, and what becomes of a request when the server dies.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{Asker, CallResult, Listed, Wire, server::Live};
use crate::{
    Error, JsonObject, Result,
    link::{Fault, Lease, Link},
    model::{Tool, ToolContext, ToolOutput, ToolSpec},
};

/// Calls under way at one server.
const MAX_CALLS: usize = 1024;

/// A server's tools share it.
pub(super) struct Route {
    id: String,
    pub link: Link<Live>,
    calls: Semaphore,
}

pub(super) struct ServerTool {
    pub spec: ToolSpec,
    pub listed: Arc<Listed>,
    pub route: Arc<Route>,
}

impl Route {
    pub fn new(id: &str, link: Link<Live>) -> Self {
        Self { id: id.to_owned(), link, calls: Semaphore::new(MAX_CALLS) }
    }

    /// Makes the request `what`. One that the server may have seen is never sent again.
    pub async fn send<T>(
        &self,
        what: &str,
        request: impl Fn(&dyn Wire) -> BoxFuture<'_, Result<T, Fault>>,
    ) -> Result<T> {
        let Self { id, link, calls } = self;
        let full =
            |_| Error::overloaded(format!("MCP server {id:?} has {MAX_CALLS} calls under way; try again shortly"));
        let _place = calls.try_acquire().map_err(full)?;
        let mut may_retry = true;
        loop {
            let lease = link.acquire().await?;
            match while_alive(&lease, request(&*lease.wire)).await {
                Ok(result) => {
                    lease.proved();
                    return Ok(result);
                }
                Err(Fault::Failed(error)) => return Err(error),
                Err(Fault::Unsent) => {
                    let cause = lease.ended().await;
                    if !std::mem::take(&mut may_retry) {
                        return Err(cause);
                    }
                }
                Err(Fault::Gone) => {
                    let explain = |cause: &str| format!("{what} may have taken effect, and was not repeated: {cause}");
                    return Err(lease.ended().await.map_message(explain));
                }
            }
        }
    }
}

impl ServerTool {
    pub async fn run(&self, arguments: Value, asker: Option<Asker>) -> Result<CallResult> {
        let arguments = if let Value::Object(fields) = arguments { fields } else { JsonObject::new() };
        let what = format!("the call to {:?}", self.listed.name);
        self.route.send(&what, |wire| wire.call(self.listed.clone(), arguments.clone(), asker.clone())).await
    }
}

#[async_trait]
impl Tool for ServerTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput> {
        Ok(self.run(arguments, context.turn().map(Asker::of)).await?.for_model())
    }
}

pub(super) async fn while_alive<T>(
    lease: &Lease<Live>,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    tokio::select! {
        biased;
        done = work => done,
        _ = lease.ended() => Err(Fault::Gone),
    }
}
