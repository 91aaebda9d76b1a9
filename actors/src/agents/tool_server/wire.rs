//! What the protocol side provides.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;

use super::{Asker, CallResult, HostedPrompt};
use crate::{
    JsonObject, Result,
    link::{Attempt, Connection, Fault},
};

/// Knows how to reach one tool server.
#[async_trait]
pub trait Dialer: Send + Sync + 'static {
    /// Starts or contacts the server, and does the handshake.
    async fn dial(&self, attempt: &Attempt) -> Result<Box<dyn Wire>>;
}

/// One connection to a tool server. After [`Fault::Unsent`] or [`Fault::Gone`], it must soon be `lost`.
#[async_trait]
pub trait Wire: Connection {
    /// Changes whenever the server's list of tools may have.
    fn list_version(&self) -> u64;

    /// Every page of the server's list of tools.
    async fn list(&self) -> Result<Listing, Fault>;

    /// Calls a tool. Dropping the future tells the server to cancel.
    async fn call(&self, tool: Arc<Listed>, arguments: JsonObject, asker: Option<Asker>) -> Result<CallResult, Fault>;

    /// What the server tells models about its use.
    fn instructions(&self) -> Option<String>;

    /// The prompts that it offers.
    async fn prompts(&self) -> Result<Vec<HostedPrompt>, Fault>;

    /// One of them, filled in, as blocks of content.
    async fn prompt(&self, name: String, arguments: JsonObject) -> Result<CallResult, Fault>;
}

/// A server's tools.
#[derive(Debug, Default)]
pub struct Listing {
    /// In the server's order.
    pub tools: Vec<Listed>,
    /// How long the list holds. With none, until [`Wire::list_version`] changes.
    pub fresh_for: Option<Duration>,
}

/// A tool as its server describes it.
#[derive(Debug, PartialEq)]
pub struct Listed {
    /// Its name at the server.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// The server's hint that it changes nothing.
    pub read_only: bool,
    /// How it is called.
    pub via: Via,
}

/// How a tool is called.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    /// With one request.
    Call,
    /// As a task, which the server insists on.
    Task,
    /// It is ours, and reads the server's resources. Any server may have it, so its name always has the prefix.
    Resources,
}
