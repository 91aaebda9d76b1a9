//! Content blocks as a prompt, and journal events as session updates.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};

use crate::{Attachment, Entry, Error, Event, Prompt, Result, TurnId, TurnInput, workers::acp::text_of};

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

pub(super) fn tool_kind(kind: &str) -> &str {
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
