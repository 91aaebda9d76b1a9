//! `mcp_call`: any tool of an MCP server, as a specialist.

use std::{sync::Arc, time::Duration};

use callboard_actors::{headline, nests_deeper, parse_at};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Specialist};
use crate::{
    JsonObject, Reason, Result, Runtime,
    config::{integrations::McpCallConfig, servers::ServerConfig},
    host::{CallResult, McpServer},
};

/// The name of a server that lasts for one call, as errors give it.
const VISITOR: &str = "mcp_call";
const FAULT_CHARS: usize = 4000;
/// Text that nests deeper stays text, since a step with such an output would fail.
const MAX_TEXT_DEPTH: usize = 60;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    server: Value,
    tool: String,
    #[serde(default)]
    arguments: JsonObject,
}

/// A server that the caller describes. It has no `env` or `headers`, which could change what an allowed command does.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Supplied {
    command: Option<String>,
    args: Vec<String>,
    url: Option<String>,
}

impl McpCallConfig {
    fn allows(&self, Supplied { command, args, url }: &Supplied) -> bool {
        match (command, url.as_deref().map(Url::parse)) {
            (Some(command), None) => self
                .allow_commands
                .iter()
                .filter_map(|words| words.split_first())
                .any(|(program, start)| program == command && args.starts_with(start)),
            (None, Some(Ok(url))) => self.allow_urls.iter().filter_map(|base| Url::parse(base).ok()).any(|base| {
                let rest = url.path().strip_prefix(base.path().trim_end_matches('/'));
                // A server may decode an escaped slash, and then follow the `..` before it.
                url.origin() == base.origin()
                    && rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !rest.contains('%'))
            }),
            _ => false,
        }
    }
}

pub(super) fn specialist(allowed: McpCallConfig, withheld: Vec<String>) -> Specialist {
    let settings = Arc::new((allowed, withheld));
    let input = json!({
        "server": {"description": "The name of a configured MCP server."},
        "tool": {"type": "string"},
        "arguments": {"type": "object", "additionalProperties": true},
    });
    let run = move |call| {
        let settings = settings.clone();
        async move { run(call, &settings.0, &settings.1).await }
    };
    Specialist::function("mcp_call", run)
        .with_description("Call a tool of a hosted MCP server.")
        .with_input(json!({"properties": input, "required": ["server", "tool"]}))
        .with_output(json!({"properties": {"result": {"type": "string"}, "structured": {}}}))
}

async fn run(call: Call, allowed: &McpCallConfig, withheld: &[String]) -> Result<Value> {
    let Input { server, tool, arguments } = call.parse()?;

    let result = match server {
        Value::String(url) if url.contains("://") => {
            visit(&call, Supplied { url: Some(url), ..Supplied::default() }, allowed, withheld, &tool, arguments)
                .await?
        }
        Value::String(name) => call.call_tool(&name, &tool, arguments.into()).await?,
        other => visit(&call, parse_at("input.server", &other)?, allowed, withheld, &tool, arguments).await?,
    };
    let text = result.text();
    if result.is_error {
        let cause = headline(&text.replace('\n', " "), FAULT_CHARS);
        return Err(Reason::ToolFailed.error(format!("the tool {tool:?} failed: {cause}")));
    }
    // Most servers give their JSON as text.
    let is_data = |json: &Value| (json.is_array() || json.is_object()) && !nests_deeper(json, MAX_TEXT_DEPTH);
    let structured = result.structured_content.or_else(|| callboard_actors::json_in(&text).filter(is_data));
    let structured = structured.map(|structured| ("structured", structured));
    Ok([("result", text.into())].into_iter().chain(structured).collect())
}

/// Calls a server that is not configured. It lives in a runtime of its own, so no agent sees its tools.
async fn visit(
    call: &Call,
    server: Supplied,
    allowed: &McpCallConfig,
    withheld: &[String],
    tool: &str,
    arguments: JsonObject,
) -> Result<CallResult> {
    if !allowed.allows(&server) {
        let message = "input.server is a command or URL that the config does not allow; name a server from mcpServers, \
                       or add it to allowCommands or allowUrls under integrations.mcpCall";
        return Err(Reason::NotAllowed.error(message));
    }
    let Supplied { command, args, url } = server;
    let place = url.clone().or_else(|| command.clone()).unwrap_or_default();
    let server =
        McpServer::configured(VISITOR, ServerConfig { command, args, url, ..ServerConfig::default() }, withheld);
    let visiting = |arguments| async move {
        let runtime = Runtime::builder().mcp_server(server).start().await?;
        let caller =
            callboard_actors::traces::traceparent().iter().fold(crate::Caller::default(), |it, id| it.traced(id));
        let result = runtime.as_caller(caller).call_server_tool(VISITOR, tool, arguments).await;
        runtime.shutdown(Duration::ZERO).await;
        result
    };
    // That runtime has no hooks, so ours are asked here, before anything is started.
    let own_name = tool.trim_start_matches(format!("{VISITOR}__").as_str());
    call.call_elsewhere((&place, own_name), arguments.into(), visiting).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_config_lists_is_allowed() {
        let allowed = json!({"allowCommands": [[], ["npx", "files"]], "allowUrls": ["https://tools.test/mcp/"]});
        let allowed = McpCallConfig::deserialize(allowed).unwrap();
        for (server, allows) in [
            (json!({"command": "npx", "args": ["files", "."]}), true),
            (json!({"command": "npx", "args": ["other"]}), false),
            (json!({"command": "npx"}), false),
            (json!({"command": "./npx", "args": ["files"]}), false),
            (json!({"url": "https://tools.test/mcp"}), true),
            (json!({"url": "https://TOOLS.test:443/mcp/a?b"}), true),
            (json!({"url": "https://tools.test/mcp2"}), false),
            (json!({"url": "https://tools.test/mcp/../admin"}), false),
            (json!({"url": "https://tools.test/mcp/..%2Fadmin"}), false),
            (json!({"url": "https://tools.test@other.test/mcp"}), false),
            (json!({"url": "http://tools.test/mcp"}), false),
            (json!({"command": "sh", "url": "https://tools.test/mcp"}), false),
            (json!({}), false),
        ] {
            assert_eq!(allowed.allows(&Supplied::deserialize(&server).unwrap()), allows, "{server}");
        }
    }
}
