//! What a server lists: its tools, its resources and its prompts.

use std::{collections::HashSet, time::Duration};

use callboard_actors::{
    link::Fault,
    tool_server::{Listed, Via},
};
use rmcp::ServiceError;
use serde_json::{Value, json};

use super::{client::Client, line::MAX_MESSAGE_BYTES};
use crate::Error;

/// The most entries, and the most pages of them, that one list may have.
const MAX_ENTRIES: usize = 10_000;
/// Where in a tool's `_meta` we keep its `execution`, for which rmcp has no field.
const EXECUTION: &str = "callboard/execution";

/// Every page of one list, as JSON, so that one malformed entry does not hide the others.
#[derive(Default)]
pub(super) struct Pages {
    pub entries: Vec<Value>,
    pub fresh_for: Option<Duration>,
}

impl Client {
    /// The entries under `key` in the answers to `method`. A server that has not `declared` any may refuse.
    pub async fn pages(&self, method: &str, key: &str, declared: bool) -> Result<Pages, Fault> {
        let (mut all, mut params, mut seen, mut bytes) = (Pages::default(), json!({}), HashSet::new(), 0);
        loop {
            let mut page = match self.send(method, params, false).await {
                Err(ServiceError::McpError(_)) if !declared => return Ok(all),
                page => page.map_err(|error| self.fault(method, error))?,
            };
            bytes += page.to_string().len();
            match page.get_mut(key).map(Value::take) {
                Some(Value::Array(entries)) => all.entries.extend(entries),
                _ if !declared => return Ok(all),
                _ => return Err(self.nonsense(format!("answered {method} without a list of {key}"))),
            }
            all.fresh_for = all.fresh_for.into_iter().chain(page["ttlMs"].as_u64().map(Duration::from_millis)).min();
            if all.entries.len().max(seen.len()) > MAX_ENTRIES || bytes > MAX_MESSAGE_BYTES {
                let words = format!("lists more than {MAX_ENTRIES} {key} or pages, or {} MiB", MAX_MESSAGE_BYTES >> 20);
                return Err(Fault::Failed(Error::too_large(self.peer.says(words))));
            }
            params = match page["nextCursor"].as_str() {
                // An empty cursor is a legal one, but many servers send it to mean the end.
                None | Some("") => return Ok(all),
                Some(next) if seen.insert(next.to_owned()) => json!({"cursor": next}),
                Some(_) => return Err(self.nonsense(format!("gave one cursor twice in its list of {key}"))),
            };
        }
    }
}

/// Makes a page of tools fit rmcp's type, if `result` is one. rmcp sends the headers that tools ask for only if it
/// could read their whole page.
pub(super) fn mend_tools(result: &mut Value) {
    let Some(Value::Array(tools)) = result.get_mut("tools") else { return };
    for tool in tools {
        let Some(name) = tool["name"].as_str() else { continue };
        let schema = Some(&tool["inputSchema"]).filter(|schema| schema.is_object());
        *tool = json!({
            "name": name,
            "description": tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default(),
            "inputSchema": schema.cloned().unwrap_or(json!({"type": "object"})),
            "annotations": {"readOnlyHint": tool["annotations"]["readOnlyHint"] == true},
            "_meta": {EXECUTION: tool["execution"]},
        });
    }
    if let Some(Value::Array(tools)) = result.get_mut("tools") {
        tools.retain(|tool| tool["name"].as_str().is_some_and(|name| !name.is_empty()));
    }
}

/// A tool from a page that [`mend_tools`] has seen.
pub(super) fn listed(mut tool: Value) -> Option<Listed> {
    Some(Listed {
        name: tool["name"].as_str()?.to_owned(),
        description: tool["description"].as_str().unwrap_or_default().to_owned(),
        read_only: tool["annotations"]["readOnlyHint"] == true,
        via: if tool["_meta"][EXECUTION]["taskSupport"] == "required" { Via::Task } else { Via::Call },
        input_schema: tool.get_mut("inputSchema")?.take(),
    })
}
