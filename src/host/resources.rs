//! A server's resources, as one more of its tools.

use callboard_actors::{
    link::Fault,
    tool_server::{Asker, CallResult, Listed, Via},
};
use serde_json::{Value, json};

use super::client::Client;
use crate::JsonObject;

pub(super) fn tool(server: &str) -> Listed {
    Listed {
        name: "read_resource".to_owned(),
        description: format!("Reads a resource of {server}, or follows a resource link. With no uri, lists them."),
        input_schema: json!({"type": "object", "properties": {"uri": {"type": "string", "minLength": 1}}}),
        read_only: true,
        via: Via::Resources,
    }
}

impl Client {
    pub async fn resources(&self, arguments: &JsonObject, asker: Option<&Asker>) -> Result<CallResult, Fault> {
        let mut result = CallResult::default();
        result.content = match arguments.get("uri") {
            Some(uri) => {
                let what = format!("the read of {uri}");
                let read = self.exchange(&what, "resources/read", json!({"uri": uri}), asker).await?;
                let contents = read["contents"].as_array().into_iter().flatten();
                contents.map(|resource| json!({"type": "resource", "resource": resource})).collect()
            }
            None => vec![json!({"type": "text", "text": self.resource_lines().await?})],
        };
        Ok(result)
    }

    async fn resource_lines(&self) -> Result<String, Fault> {
        // Many servers that declare resources have only one of the two lists.
        let (fixed, templates) = futures::try_join!(
            self.pages("resources/list", "resources", false),
            self.pages("resources/templates/list", "resourceTemplates", false),
        )?;
        let line = |entry: &Value| {
            let address = entry["uri"].as_str().or(entry["uriTemplate"].as_str())?;
            let about = entry["description"].as_str().or(entry["name"].as_str()).unwrap_or_default();
            Some(format!("{address} - {}\n", callboard_actors::headline(about, 200)))
        };
        let lines: String = fixed.entries.iter().chain(&templates.entries).filter_map(line).collect();
        Ok(if lines.is_empty() { "It lists no resources.".to_owned() } else { lines })
    }
}
