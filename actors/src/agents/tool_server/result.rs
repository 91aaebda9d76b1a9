//! The result of a tool call in MCP's shape, and its way to a model.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Attachment, Prompt, ToolCall, ToolResult, json_in, model::ToolOutput};

/// What a tool gave back. It serializes as MCP's `{content, structuredContent?, isError}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct CallResult {
    /// MCP content blocks: text, images, audio, resources and links to resources.
    pub content: Vec<Value>,
    /// The result as JSON, if the tool gave it so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<Value>,
    /// Whether the tool says that it failed.
    pub is_error: bool,
}

impl CallResult {
    /// Its text, with a note in place of each other block. With no text, it is the structured content as JSON.
    pub fn text(&self) -> String {
        whole(self.output(false)).text
    }

    /// The result as a model is given it. Text beside structured content is often a mere summary of it.
    pub(super) fn for_model(&self) -> ToolOutput {
        let unsaid = self.structured_content.iter().filter(|data| !self.has_said(data));
        unsaid.fold(self.output(true), |output, data| output.with_text(data.to_string()))
    }

    pub(super) fn into_prompt(self) -> Prompt {
        let ToolResult { text, attachments, .. } = whole(self.output(true));
        attachments.into_iter().fold(Prompt::new(text), Prompt::with_attachment)
    }

    /// Whether the blocks hold `data` already, as SDKs copy it there: whole, without a wrapper, or an item to a block.
    fn has_said(&self, data: &Value) -> bool {
        let says = |block: &Value, data: &Value| match block["text"].as_str() {
            Some(text) => data == text || json_in(text).is_some_and(|said| said == *data),
            None => block == data,
        };
        let blocks = &self.content;
        blocks.iter().any(|block| says(block, data))
            || match data {
                Value::Object(fields) if fields.len() == 1 => fields.values().all(|inner| self.has_said(inner)),
                Value::Array(items) if items.len() == blocks.len() => {
                    blocks.iter().zip(items).all(|(block, item)| says(block, item))
                }
                _ => false,
            }
    }

    fn output(&self, with_images: bool) -> ToolOutput {
        let output = self.structured_content.iter().cloned().fold(ToolOutput::default(), ToolOutput::with_structured);
        self.content.iter().fold(output.with_error(self.is_error), |output, block| add(output, block, with_images))
    }

    /// The output of a tool that is not on a server.
    pub(super) fn of_native(output: ToolOutput) -> Self {
        let ToolResult { text, attachments, is_error, .. } = whole(output);
        let images = attachments.iter().filter_map(|attachment| {
            let Attachment::ImageUrl { image_url, .. } = attachment else { return None };
            let (mime, data) = image_url.url.strip_prefix("data:")?.split_once(";base64,")?;
            Some(json!({"type": "image", "mimeType": mime, "data": data}))
        });
        let content = [json!({"type": "text", "text": text})].into_iter().chain(images).collect();
        Self { content, structured_content: None, is_error }
    }
}

fn whole(output: ToolOutput) -> ToolResult {
    output.into_result(&ToolCall::new("", "", Value::Null), usize::MAX)
}

fn add(output: ToolOutput, block: &Value, with_images: bool) -> ToolOutput {
    let field = |name: &str| block[name].as_str().unwrap_or_default();
    match (field("type"), &block["resource"]) {
        ("text", _) => output.with_text(field("text")),
        ("image", _) if with_images => output.with_image(field("mimeType"), field("data")),
        ("resource", resource) if with_images && resource["blob"].is_string() && is_image(resource) => output
            .with_image(
                resource["mimeType"].as_str().unwrap_or_default(),
                resource["blob"].as_str().unwrap_or_default(),
            ),
        ("resource", resource) => match resource["text"].as_str() {
            Some(text) => output.with_text(text),
            None => output.with_placeholder("blob resource", resource["uri"].as_str().unwrap_or_default()),
        },
        ("resource_link", _) => output.with_placeholder("resource link", field("uri")),
        // A kind from a later revision may still have words.
        _ if block["text"].is_string() => output.with_text(field("text")),
        (kind, _) => output.with_placeholder(kind, field("mimeType")),
    }
}

fn is_image(resource: &Value) -> bool {
    resource["mimeType"].as_str().is_some_and(|mime| mime.starts_with("image/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_content_reads_as_text() {
        let cases = [
            (json!({"type": "text", "text": " as\nis "}), " as\nis "),
            (json!({"type": "resource", "resource": {"uri": "a:b", "text": "inside"}}), "inside"),
            (json!({"type": "resource", "resource": {"uri": "a:b", "blob": "AA=="}}), "7\n[blob resource: a:b]"),
            (json!({"type": "resource_link", "uri": "a:b", "name": "b"}), "7\n[resource link: a:b]"),
            (json!({"type": "image", "mimeType": "image/png", "data": "AA=="}), "7\n[image: image/png]"),
            (json!({"type": "audio", "mimeType": "audio/wav", "data": "AA=="}), "7\n[audio: audio/wav]"),
        ];
        for (block, text) in cases {
            let result = CallResult { content: vec![block], structured_content: Some(json!(7)), is_error: false };
            assert_eq!(result.text(), text);
        }
    }

    #[test]
    fn a_model_gets_structured_content_once() {
        let cases: [(&[&str], _, _); 6] = [
            (&["Found 2"], json!({"ids": [1, 2]}), "Found 2\n{\"ids\":[1,2]}"),
            (&["{ \"n\": 1 }"], json!({"n": 1}), "{ \"n\": 1 }"),
            (&["plain"], json!({"result": "plain"}), "plain"),
            (&["1", "b"], json!({"result": [1, "b"]}), "1\nb"),
            (&[], json!({"n": 1}), "{\"n\":1}"),
            (&[], json!({"result": []}), "{\"result\":[]}"),
        ];
        for (texts, data, given) in cases {
            let content = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
            let result = CallResult { content, structured_content: Some(data), is_error: false };
            assert_eq!(whole(result.for_model()).text, given);
        }
    }

    #[test]
    fn text_that_is_too_heavy_is_not_built_to_be_compared() {
        for (lists, is_compared) in [(2, true), (200_000, false)] {
            let data = Value::from(vec![json!([]); lists]);
            let content = vec![json!({"type": "text", "text": data.to_string()})];
            assert_eq!(CallResult { content, ..CallResult::default() }.has_said(&data), is_compared);
        }
    }
}
