//! Changing the tools and the hosted servers, and calling them without a model.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    Caller, Prompt, Put, Result, SessionId, Use,
    agents::{
        model::{Tool, ToolSource},
        tool_server::{Asker, CallResult, HostedPrompt, HostedTool, IntoServer, ToolList},
    },
    kernel::Agent,
    runtime::{Catalog, Runtime, Sort},
};

impl Runtime {
    /// Adds a tool while running. Agents see it from their next turn.
    pub fn add_tool(&self, tool: impl Tool) -> Result<()> {
        self.administer()?.tools.sources.add_tool(Arc::new(tool))
    }

    /// Adds a source of tools while running.
    pub fn add_tool_source(&self, id: &str, source: impl ToolSource) -> Result<()> {
        self.administer()?.tools.add_source(id, Arc::new(source), Put::Add)
    }

    /// Adds an MCP server while running. Agents that list no servers of their own see it from their next turn.
    pub fn add_mcp_server(&self, server: impl IntoServer) -> Result<()> {
        self.administer()?.tools.add(server.into_spec()?, &self.catalog.backends, Put::Add)
    }

    /// Puts an MCP server in the place of the one with its name, or adds it. The earlier one stops when the turns and
    /// calls that use it have ended.
    pub fn replace_mcp_server(&self, server: impl IntoServer) -> Result<()> {
        self.administer()?.tools.add(server.into_spec()?, &self.catalog.backends, Put::Replace)
    }

    /// Removes an MCP server or a source of tools in the same way, and returns whether there was one.
    pub fn remove_mcp_server(&self, id: &str) -> Result<bool> {
        Ok(self.administer()?.forget(&(Sort::Server, id.to_owned())))
    }

    /// Makes `servers` all that `session` has of its own, in this process and in memory only. A model agent uses them
    /// from its next turn. A worker connects to servers itself, so it is made to open the session anew.
    #[doc(hidden)]
    pub async fn lend_mcp_servers(&self, session: &SessionId, servers: Vec<impl IntoServer>) -> Result<()> {
        let specs = servers.into_iter().map(IntoServer::into_spec).collect::<Result<_>>()?;
        self.catalog.tools.lend(session, specs, &self.catalog.backends);
        let session = self.session(session).await?;
        if let Some(worker) = self.catalog.workers.get(&session.agent_id) {
            worker.close_session(&session).await;
        }
        Ok(())
    }

    /// Replaces the process or connection of an MCP server. Calls under way fail, and are not repeated.
    pub async fn restart_mcp_server(&self, id: &str) -> Result<()> {
        let (catalog, id) = (self.administer()?.clone(), id.to_owned());
        self.kernel.call_backend(async move { catalog.tools.restart(&id).await }).await
    }

    /// The tools of every server and source, asked side by side. One that fails is reported, and the rest are listed.
    ///
    /// It is an error for two servers to have a tool of the same name, unless one came from another program's file.
    pub async fn tools(&self) -> Result<ToolList> {
        self.call_servers(None, |catalog, caller| async move { catalog.tools.list(caller.reach()).await }).await
    }

    /// The tools of one server. No other is started.
    pub async fn server_tools(&self, server: &str) -> Result<Vec<HostedTool>> {
        let id = server.to_owned();
        self.call_servers(Some(server), |catalog, _| async move { catalog.tools.list_of(&id).await }).await
    }

    /// Calls a tool by its name in [`Runtime::tools`]. See [`Runtime::call_server_tool`].
    pub async fn call_tool(&self, name: &str, arguments: Value) -> Result<CallResult> {
        self.call_tool_asking(None, name, arguments, None).await
    }

    /// Calls a tool of one server, named with or without its prefix. No permission policy applies.
    ///
    /// A tool's own failure is a result with [`is_error`](CallResult::is_error). Arguments that do not fit the tool's
    /// schema are an error, and are not sent. Dropping the future cancels the call at the server.
    pub async fn call_server_tool(&self, server: &str, tool: &str, arguments: Value) -> Result<CallResult> {
        self.call_tool_asking(Some(server), tool, arguments, None).await
    }

    /// As the two above, with somebody to put the server's questions to. Those dismiss them.
    #[doc(hidden)]
    pub async fn call_tool_asking(
        &self,
        server: Option<&str>,
        tool: &str,
        arguments: Value,
        asker: Option<Asker>,
    ) -> Result<CallResult> {
        let hooks = self.kernel.hooks();
        let (id, tool) = (server.map(str::to_owned), tool.to_owned());
        let calling = |catalog: Arc<Catalog>, caller: Caller| async move {
            match id {
                Some(id) => catalog.tools.call(&id, &tool, arguments, asker, &hooks).await,
                None => catalog.tools.call_by_name(caller.reach(), &tool, arguments, asker, &hooks).await,
            }
        };
        self.call_servers(server, calling).await
    }

    /// The prompts of every MCP server that answers.
    pub async fn prompts(&self) -> Result<Vec<HostedPrompt>> {
        self.call_servers(None, |catalog, caller| async move { Ok(catalog.tools.prompts(caller.reach()).await) }).await
    }

    /// A prompt of one server, filled in with `arguments`, which are strings.
    pub async fn server_prompt(&self, server: &str, name: &str, arguments: crate::JsonObject) -> Result<Prompt> {
        let (id, name) = (server.to_owned(), name.to_owned());
        self.call_servers(Some(server), |catalog, _| async move { catalog.tools.prompt(&id, &name, arguments).await })
            .await
    }

    /// Has the router run a call to the hosted servers, or to one `server` of them.
    async fn call_servers<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        server: Option<&str>,
        call: impl FnOnce(Arc<Catalog>, Caller) -> F,
    ) -> Result<T> {
        server.into_iter().try_for_each(|server| self.caller().reach().admit(Use::Server, server))?;
        self.kernel.call_backend(call(self.catalog.clone(), self.caller().clone())).await
    }
}
