//! The text of a new config file. No key is written into it.

use callboard_actors::headline;
use serde_json::Value;

use super::{
    SCHEMA_FILE,
    imports::Import,
    survey::{Found, Survey},
};
use crate::{cli::terminal::one_line, providers::ProviderType, workers::WorkerConfig};

const MODELS_SHOWN_CHARS: usize = 400;

pub(super) fn config(survey: &Survey, imports: &[Import]) -> String {
    let imports: String = imports.iter().map(Import::line).collect();
    let providers: String = survey.providers.iter().map(provider).collect();
    let workers: String = survey.workers.iter().map(|(id, config)| worker(id, config, survey)).collect();
    // An agent with no provider would be the default one, and could answer nothing.
    let off = if providers.is_empty() { "// " } else { "" };
    let default = survey.default_worker();
    let default = default
        .map_or(r#"// "defaultAgentId": "assistant""#.to_owned(), |id| format!(r#""defaultAgentId": {}"#, quoted(id)));
    format!(
        r#"// Callboard's configuration. Comments and trailing commas are allowed, and a string may hold ${{VARIABLE}}.
// `callboard doctor` tries everything in it.
{{
  "$schema": "./{SCHEMA_FILE}",

  // Services that run models. A provider's first model answers prompts that name none.
  "providers": {{
{providers}    // "local": {{ "type": "openai", "baseUrl": "http://127.0.0.1:8080/v1", "models": ["a-model"] }},
  }},

  // Agents that answer with those providers, and may call the tools of every MCP server below.
  "agents": {{
    // "permissions" is for tool calls: "allow", "allow-reads" (ask about the rest), "ask" or "deny".
    {off}"assistant": {{ "permissions": "allow-reads" }},
    // Built-in tools make a coding agent of a model. "edit" and "execute" ask unless "permissions" says otherwise.
    // "coder": {{ "tools": ["read", "search", "edit", "execute"], "maxToolRounds": 100 }},
  }},

  // Agents that are programs of their own, and speak ACP. "permissions" takes the same words, or rules such as
  // "edit(src/**)" and "execute(cargo test *)". "deny" wins over "ask", and "ask" over "allow". To try a request:
  // callboard permissions explain execute 'git push'
  "workers": {{
{workers}    // "mine": {{ "command": "/path/to/agent", "args": ["--acp"], "permissions": "ask" }},
  }},

  // Other programs' config files, whose MCP servers are read as they are.
  "mcpConfig": [
{imports}  ],

  // MCP servers of Callboard's own.
  "mcpServers": {{
    // "files": {{ "command": "mcp-server-filesystem", "args": ["/path/to/folder"] }},
    // "remote": {{ "url": "https://example.com/mcp", "headers": {{ "Authorization": "Bearer ${{TOKEN}}" }} }},
  }},

  // With "person", a client's model cannot answer a request for permission. You do, in a form or a terminal.
  // "approvals": "person",

  // The agent for work that names none. Otherwise it is the first agent if that has a model, or else the first worker.
  {default},
}}
"#
    )
}

fn provider(Found { kind, key, models }: &Found) -> String {
    let offered = models.as_deref().unwrap_or_default();
    let mut remarks: Vec<_> = key.iter().map(|key| format!("The key is read from {key}.")).collect();
    let names = headline(&one_line(&offered.join(", ")), MODELS_SHOWN_CHARS);
    // Which of a vendor's models to pay for is the user's choice.
    remarks.push(match (kind, offered) {
        (ProviderType::Ollama, []) => {
            "With no model named, an installed one is used; `ollama pull` adds one.".to_owned()
        }
        (ProviderType::Ollama, _) => format!("With no model named, one of these is used: {names}"),
        (_, []) => "Name at least one model; `callboard doctor` shows those on offer.".to_owned(),
        _ => format!("Name at least one of: {names}"),
    });
    let remarks: String = remarks.iter().map(|remark| format!("    // {remark}\n")).collect();
    format!("{remarks}    {}: {{ \"models\": [] }},\n", quoted(kind.name()))
}

fn worker(id: &str, config: &WorkerConfig, survey: &Survey) -> String {
    let text = |text: &Option<String>| quoted(text.as_deref().unwrap_or_default());
    let fields = [
        ("command", text(&config.command)),
        ("args", list(&config.args)),
        ("description", text(&config.description)),
        ("capabilities", list(&config.capabilities)),
    ];
    let fields: String = fields.iter().map(|(key, value)| format!("      \"{key}\": {value},\n")).collect();
    format!("    {}: {{\n{fields}{}    }},\n", quoted(id), survey.starter.commented(id))
}

/// A JSON string that is read back as `text`, and not expanded.
pub(super) fn quoted(text: &str) -> String {
    Value::from(text.replace("${", "$${")).to_string()
}

fn list(items: &[String]) -> String {
    format!("[{}]", items.iter().map(|item| quoted(item)).collect::<Vec<_>>().join(", "))
}
