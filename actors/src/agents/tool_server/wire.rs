//! What the protocol side provides.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::CallResult;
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
    async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallResult, Fault>;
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
}
