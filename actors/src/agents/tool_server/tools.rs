//! Listing and calling tools without a model.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::future::join_all;
use serde::Serialize;
use serde_json::Value;

use super::CallResult;
use crate::{
    Error, Reason, Registry, Result, Runtime, headline,
    model::{Tool, ToolContext, ToolSource, ToolSources},
    supervision::catch_panic,
};

/// How much of a list of names an error holds.
const NAMES_SHOWN_CHARS: usize = 1000;

/// A tool of an MCP server or of another source.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HostedTool {
    /// Its name, which is `server__tool` with `prefix_tools`.
    pub name: String,
    /// The server that has it. Tools added with `Builder::tool` are under `native`.
    pub server: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// Whether it is said to change nothing.
    pub read_only: bool,
}

/// The tools of all servers.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ToolList {
    /// In the order of their servers.
    pub tools: Vec<HostedTool>,
    /// The servers that did not answer, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub failures: BTreeMap<String, Error>,
}

impl Runtime {
    /// The tools of every server and source, asked side by side. One that fails is reported, and the rest are listed.
    ///
    /// It is an error for two servers to have a tool of the same name.
    pub async fn tools(&self) -> Result<ToolList> {
        let sources = self.registry().shared::<ToolSources>().select(None);
        let lists = join_all(sources.iter().map(|(id, source)| describe(id, &**source))).await;
        let mut all = ToolList::default();
        for ((id, _), list) in sources.into_iter().zip(lists) {
            match list {
                Ok(tools) => all.tools.extend(tools),
                Err(error) => drop(all.failures.insert(id, error)),
            }
        }
        let mut owners = HashMap::new();
        for HostedTool { name, server, .. } in &all.tools {
            if let Some(first) = owners.insert(name, server).filter(|first| *first != server) {
                let message = format!(
                    "{first:?} and {server:?} both have a tool named {name:?}; set \"prefix_tools\": true on one of them"
                );
                return Err(Reason::ToolCollision.error(message));
            }
        }
        Ok(all)
    }

    /// The tools of one server. No other is started.
    pub async fn server_tools(&self, server: &str) -> Result<Vec<HostedTool>> {
        describe(server, &*self.registry().source(server)?).await
    }

    /// Calls a tool by its name in [`Runtime::tools`]. See [`Runtime::call_server_tool`].
    pub async fn call_tool(&self, name: &str, arguments: Value) -> Result<CallResult> {
        let ToolList { tools, failures } = self.tools().await?;
        match tools.iter().find(|tool| tool.name == name) {
            Some(tool) => self.call_server_tool(&tool.server, name, arguments).await,
            None => Err(no_such_tool("there is", name, &tools).map_message(|message| {
                failures.values().fold(message.to_owned(), |message, failure| format!("{message}\n{failure}"))
            })),
        }
    }

    /// Calls a tool of one server, named with or without its prefix. No permission policy applies.
    ///
    /// A tool's own failure is a result with [`is_error`](CallResult::is_error). Arguments that do not fit the tool's
    /// schema are an error, and are not sent. Dropping the future cancels the call at the server.
    pub async fn call_server_tool(&self, server: &str, tool: &str, arguments: Value) -> Result<CallResult> {
        self.registry().call_server_tool(server, tool, arguments).await
    }
}

impl Registry {
    /// [`Runtime::call_server_tool`], for an agent.
    pub async fn call_server_tool(&self, server: &str, tool: &str, arguments: Value) -> Result<CallResult> {
        let result = match self.find_server(server) {
            Some(server) => server.call(tool, arguments).await?,
            None => catch_panic("the tool", call_native(&*self.source(server)?, tool, arguments)).await?,
        };
        match result {
            Some(result) => Ok(result),
            None => {
                Err(no_such_tool(&format!("{server:?} has"), tool, &describe(server, &*self.source(server)?).await?))
            }
        }
    }

    fn source(&self, id: &str) -> Result<Arc<dyn ToolSource>> {
        let found = self.shared::<ToolSources>().select(Some(&[id.to_owned()])).pop();
        found.map(|(_, source)| source).ok_or_else(|| self.no_such_server(id))
    }
}

async fn describe(id: &str, source: &dyn ToolSource) -> Result<Vec<HostedTool>> {
    let hosted = |tool: Arc<dyn Tool>| HostedTool {
        name: tool.spec().name().to_owned(),
        server: id.to_owned(),
        description: tool.spec().description().to_owned(),
        input_schema: tool.spec().input_schema().clone(),
        read_only: tool.spec().is_read_only(),
    };
    Ok(catch_panic(id, source.tools()).await?.into_iter().map(hosted).collect())
}

async fn call_native(source: &dyn ToolSource, name: &str, arguments: Value) -> Result<Option<CallResult>> {
    let Some(tool) = source.tools().await?.into_iter().find(|tool| tool.spec().name() == name) else { return Ok(None) };
    tool.spec().check(&arguments)?;
    Ok(Some(CallResult::of_native(tool.call(arguments, &ToolContext::default()).await?)))
}

fn no_such_tool(subject: &str, name: &str, tools: &[HostedTool]) -> Error {
    let names = tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(", ");
    let known = if names.is_empty() {
        "no tools are listed".to_owned()
    } else {
        format!("the tools are: {}", headline(&names, NAMES_SHOWN_CHARS))
    };
    Reason::ToolNotFound.error(format!("{subject} no tool {:?}; {known}", headline(name, 200)))
}
