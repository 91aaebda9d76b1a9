//! Listing and calling tools without a model.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::future::join_all;
use serde::Serialize;
use serde_json::Value;

use super::{Asker, CallResult, HostedPrompt, ServerSpec, call_directly, server::Server};
use crate::{
    Error, JsonObject, Prompt, Put, Reach, Reason, Result, SessionId, Table, Use, headline,
    kernel::Hooks,
    model::{Tool, ToolContext, ToolSource, ToolSources, keep_apart},
    supervision::{Children, catch_panic},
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
    /// The tools that were given their server's prefix, since another has their name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A runtime's tools.
#[derive(Default)]
pub(crate) struct ToolServers {
    pub sources: Arc<ToolSources>,
    /// The sources that are MCP servers.
    servers: Table<Server>,
}

impl ToolServers {
    /// A copy that can be changed by itself.
    pub fn understudy(&self) -> Self {
        Self { sources: self.sources.understudy().into(), servers: self.servers.clone() }
    }

    pub fn add_source(&self, id: &str, source: Arc<dyn ToolSource>, put: Put) -> Result<()> {
        self.sources.add(id, put, || source)?;
        self.servers.remove(id);
        Ok(())
    }

    pub fn remove(&self, id: &str) -> bool {
        self.servers.remove(id);
        self.sources.table.remove(id).is_some()
    }

    pub fn add(&self, spec: ServerSpec, supervisor: &Children, put: Put) -> Result<()> {
        let id = spec.id.clone();
        self.sources.add(&id, put, || {
            let server = Arc::new(Server::start(supervisor, spec));
            self.servers.replace(&id, server.clone());
            server
        })
    }

    /// Gives `session` these servers, and stops those that it had once no turn uses them. Each starts when needed.
    pub fn lend(&self, session: &SessionId, specs: Vec<ServerSpec>, supervisor: &Children) {
        let start = |spec: ServerSpec| (spec.id.clone(), Arc::new(Server::start(supervisor, spec)) as _);
        self.sources.lend(session, specs.into_iter().map(start).collect());
    }

    pub async fn restart(&self, id: &str) -> Result<()> {
        self.servers.get(id).ok_or_else(|| self.no_such_server(id))?.restart().await
    }

    pub async fn list(&self, reach: &Reach) -> Result<ToolList> {
        let mut sources = self.sources.select(None);
        sources.retain(|(id, _)| reach.allows(Use::Server, id));
        let lists = join_all(sources.iter().map(|(id, source)| catch_panic(id, source.tools()))).await;
        let (mut all, mut offered) = (ToolList::default(), Vec::new());
        for ((id, _), list) in sources.iter().zip(lists) {
            match list {
                Ok(tools) => offered.extend(tools.into_iter().map(|tool| (id, tool))),
                Err(error) => drop(all.failures.insert(id.clone(), error)),
            }
        }
        all.warnings = keep_apart(&mut offered, &[]);
        all.tools = offered.iter().map(|(id, tool)| describe(id, &**tool)).collect();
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

    pub async fn list_of(&self, server: &str) -> Result<Vec<HostedTool>> {
        let tools = catch_panic(server, self.source(server)?.tools()).await?;
        Ok(tools.iter().map(|tool| describe(server, &**tool)).collect())
    }

    /// The prompts of the servers that answer.
    pub async fn prompts(&self, reach: &Reach) -> Vec<HostedPrompt> {
        let ids = self.servers.ids().into_iter().filter(|id| reach.allows(Use::Server, id));
        let servers: Vec<_> = ids.filter_map(|id| self.servers.get(&id)).collect();
        join_all(servers.iter().map(|server| server.prompts())).await.into_iter().flatten().flatten().collect()
    }

    pub async fn prompt(&self, server: &str, name: &str, arguments: JsonObject) -> Result<Prompt> {
        let server = self.servers.get(server).ok_or_else(|| self.no_such_server(server))?;
        Ok(server.prompt(name, arguments).await?.into_prompt())
    }

    pub async fn call_by_name(
        &self,
        reach: &Reach,
        name: &str,
        arguments: Value,
        asker: Option<Asker>,
        hooks: &Hooks,
    ) -> Result<CallResult> {
        let ToolList { tools, failures, .. } = self.list(reach).await?;
        // A name that a clash gave must still work while the other server is down.
        let prefixed = || tools.iter().find(|tool| format!("{}__{}", tool.server, tool.name) == name);
        match tools.iter().find(|tool| tool.name == name).or_else(prefixed) {
            Some(tool) => self.call(&tool.server, &tool.name, arguments, asker, hooks).await,
            None => Err(no_such_tool("there is", name, &tools).map_message(|message| {
                failures.values().fold(message.to_owned(), |message, failure| format!("{message}\n{failure}"))
            })),
        }
    }

    pub async fn call(
        &self,
        server: &str,
        tool: &str,
        arguments: Value,
        asker: Option<Asker>,
        hooks: &Hooks,
    ) -> Result<CallResult> {
        call_directly(hooks, (server, tool), arguments, |arguments| self.send(server, tool, arguments, asker)).await
    }

    async fn send(&self, server: &str, tool: &str, arguments: Value, asker: Option<Asker>) -> Result<CallResult> {
        let result = match self.servers.get(server) {
            Some(server) => server.call(tool, arguments, asker).await?,
            None => catch_panic("the tool", call_native(&*self.source(server)?, tool, arguments)).await?,
        };
        match result {
            Some(result) => Ok(result),
            None => Err(no_such_tool(&format!("{server:?} has"), tool, &self.list_of(server).await?)),
        }
    }

    fn source(&self, id: &str) -> Result<Arc<dyn ToolSource>> {
        self.sources.table.get(id).ok_or_else(|| self.no_such_server(id))
    }

    fn no_such_server(&self, id: &str) -> Error {
        let hint = match self.sources.table.ids().join(", ") {
            known if known.is_empty() => "add it to mcpServers in the config, or pass --mcp-config".to_owned(),
            known => format!("the servers are: {known}"),
        };
        Reason::UnknownServer.error(format!("there is no MCP server {:?}; {hint}", headline(id, 80)))
    }
}

fn describe(server: &str, tool: &dyn Tool) -> HostedTool {
    HostedTool {
        name: tool.spec().name().to_owned(),
        server: server.to_owned(),
        description: tool.spec().description().to_owned(),
        input_schema: tool.spec().input_schema().clone(),
        read_only: tool.spec().is_read_only(),
    }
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
