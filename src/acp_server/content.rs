//! Content blocks as a prompt, and journal events as session updates.

use std::{collections::HashMap, path::Path, sync::Arc};

use serde_json::{Value, json};

use crate::{
    Attachment, Entry, Error, Event, Permission, Prompt, Result, TurnId, TurnInput,
    wire::escapes::{fenced, spelled_out},
    workers::acp::text_of,
};

const TOOL_KINDS: [&str; 9] = ["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode"];

pub(super) fn prompt(params: Value) -> Result<Prompt> {
    let blocks = params["prompt"].as_array().ok_or_else(|| Error::invalid("params.prompt must be a list of blocks"))?;
    let (mut prompt, mut follows_text) = (Prompt::default(), false);
    for (index, block) in blocks.iter().enumerate() {
        let resource = &block["resource"];
        let (uri, kind) = (resource["uri"].as_str().unwrap_or_default(), block["type"].as_str().unwrap_or_default());
        let data_url = |holder: &Value, data: &str| {
            format!("data:{};base64,{data}", holder["mimeType"].as_str().unwrap_or("application/octet-stream"))
        };
        match (kind, block["data"].as_str(), resource["text"].as_str(), resource["blob"].as_str()) {
            ("text" | "resource_link", ..) => {
                // An editor splits a sentence around a mention, but two texts in a row are two paragraphs.
                let gap = if follows_text && kind == "text" { "\n\n" } else { "" };
                prompt.prompt.extend([gap, &text_of(block)]);
            }
            ("image", Some(data), ..) => prompt.attachments.push(Attachment::image(data_url(block, data))),
            ("resource", _, Some(text), _) => prompt.attachments.push(Attachment::text(format!("{uri}:\n{text}"))),
            ("resource", _, _, Some(blob)) => {
                let name = uri.rsplit(['/', ':']).next().unwrap_or(uri);
                prompt.attachments.push(Attachment::file(name, data_url(resource, blob)));
            }
            _ => {
                return Err(Error::invalid(format!(
                    "params.prompt[{index}] is not text, an image, a link or a resource"
                )));
            }
        }
        follows_text = kind == "text";
    }
    Ok(prompt)
}

pub(super) fn update(event: &Event) -> Option<Value> {
    Some(match event {
        Event::Text { text, .. } => chunk("agent_message_chunk", text),
        Event::Thought { text, .. } => chunk("agent_thought_chunk", text),
        // A thought is the one thing that every editor shows and none takes for the answer.
        Event::Warning { text, .. } => chunk("agent_thought_chunk", &format!("Warning: {text}\n")),
        Event::Plan { steps, .. } => {
            let entries = steps.iter().map(|step| {
                let status = ["in_progress", "completed"].into_iter().find(|known| *known == step.status);
                json!({"content": step.content, "priority": "medium", "status": status.unwrap_or("pending")})
            });
            json!({"sessionUpdate": "plan", "entries": entries.collect::<Value>()})
        }
        Event::ToolCall(call) => json!({
            "sessionUpdate": "tool_call",
            "toolCallId": call.id,
            "title": call.name,
            "kind": tool_kind(call.kind.as_deref().unwrap_or_default()),
            "status": "in_progress",
            "rawInput": call.arguments,
        }),
        Event::ToolResult(result) => json!({
            "sessionUpdate": "tool_call_update",
            "toolCallId": result.id,
            "status": if result.is_error { "failed" } else { "completed" },
            "content": [{"type": "content", "content": {"type": "text", "text": result.text}}],
        }),
        _ => return None,
    })
}

/// The tool call `id` in a request for permission. `served` is the agent that the client believes it talks to.
pub(super) fn asked_call(id: &str, permission: &Permission, served: &str) -> Value {
    let asker = permission.agent_id.as_deref().filter(|asker| *asker != served);
    let title = asker.map_or_else(|| permission.title.clone(), |asker| format!("{asker}: {}", permission.title));
    // Editors show content as Markdown, and some show nothing of the raw input.
    let text = spelled_out(&permission.describe().trim_end().replace('\t', "    "));
    // A program reads the raw input, and the agent's own may lack these.
    let mut input = permission.detail.clone();
    for (name, value) in [("command", &permission.command), ("diff", &permission.diff)] {
        if let Some(value) = value.as_deref().filter(|_| input.is_object() || input.is_null())
            && input[name].is_null()
        {
            input[name] = value.into();
        }
    }
    let absolute = permission.paths.iter().filter(|path| Path::new(path).is_absolute());
    json!({
        "toolCallId": id,
        "title": spelled_out(&title),
        "kind": tool_kind(&permission.kind),
        "locations": absolute.map(|path| json!({"path": path})).collect::<Value>(),
        "content": [{"type": "content", "content": {"type": "text", "text": fenced("", &text)}}],
        "rawInput": input,
    })
}

fn tool_kind(kind: &str) -> &str {
    if TOOL_KINDS.contains(&kind) { kind } else { "other" }
}

fn chunk(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
}

/// A whole journal as updates. A prompt is shown where it started, not where it was queued.
#[derive(Default)]
pub(super) struct Replay(HashMap<Option<TurnId>, Arc<TurnInput>>);

impl Replay {
    pub fn update(&mut self, entry: Entry) -> Option<Value> {
        match entry.event {
            Event::Accepted(input) => self.0.insert(entry.request_id, input).and(None),
            Event::Started => self.0.remove(&entry.request_id).map(|input| chunk("user_message_chunk", &input.prompt)),
            event => update(&event),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_request_names_another_asker_and_shows_a_diff_that_cannot_close_its_fence() {
        let path = if cfg!(windows) { "C:/a" } else { "/a" };
        let asked = json!({
            "permissionId": "p", "agentId": "coder", "title": "Edit", "kind": "edit", "paths": [path], "diff": "-a\n+```",
        });
        let text = format!("````\ncoder asks for permission (edit): Edit\npath: {path}\ndiff:\n  -a\n  +```\n````");
        let expected = json!({
            "toolCallId": "1", "title": "coder: Edit", "kind": "edit", "locations": [{"path": path}],
            "content": [{"type": "content", "content": {"type": "text", "text": text}}],
            "rawInput": {"diff": "-a\n+```"},
        });
        assert_eq!(super::asked_call("1", &serde_json::from_value(asked).unwrap(), "lead"), expected);
    }
}
