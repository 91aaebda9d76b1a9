//! Prompts as content blocks, and content blocks as text.

use callboard_actors::{Attachment, TurnInput};
use serde_json::{Value, json};

use crate::wire::base64_in;

/// The blocks of a prompt, and for each attachment that was left out the end of a sentence about the worker.
pub(super) fn blocks(input: &TurnInput, takes: impl Fn(&str) -> bool) -> (Vec<Value>, Vec<String>) {
    let mut blocks = vec![json!({"type": "text", "text": input.prompt})];
    let mut left_out = Vec::new();
    for attachment in &input.attachments {
        match block(attachment, &takes) {
            Ok(block) => blocks.push(block),
            Err(why) => left_out.push(why),
        }
    }
    (blocks, left_out)
}

fn block(attachment: &Attachment, takes: impl Fn(&str) -> bool) -> Result<Value, String> {
    match attachment {
        Attachment::Text { text } => Ok(json!({"type": "text", "text": text})),
        Attachment::ImageUrl { image_url, .. } => match base64_in(&image_url.url) {
            Some((mime, data)) if takes("image") => Ok(json!({"type": "image", "mimeType": mime, "data": data})),
            None if !image_url.url.starts_with("data:") => {
                Ok(json!({"type": "resource_link", "name": "image", "uri": image_url.url}))
            }
            None => Err("takes images only in base64, so one was left out".to_owned()),
            Some(_) => Err("does not take images, so one was left out".to_owned()),
        },
        Attachment::File { file } => {
            let name = file.filename.as_deref().or(file.file_id.as_deref()).unwrap_or("document");
            let Some(data) = &file.file_data else {
                return Err(format!("cannot read a provider's file id, so {name:?} was left out"));
            };
            if !takes("embeddedContext") {
                return Err(format!("does not take documents, so {name:?} was left out; give it the path instead"));
            }
            let guess = mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream");
            let (mime, blob) = base64_in(data).unwrap_or((guess, data));
            let uri = format!("attachment:{}", name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-"));
            Ok(json!({"type": "resource", "resource": {"uri": uri, "mimeType": mime, "blob": blob}}))
        }
        _ => Err("does not take attachments of this kind, so one was left out".to_owned()),
    }
}

/// A block as text, with a visible mark for what has none.
pub(crate) fn text_of(block: &Value) -> String {
    let (resource, word) = (&block["resource"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    if let Some(text) = block["text"].as_str().or(resource["text"].as_str()) {
        return text.to_owned();
    }
    match block["type"].as_str() {
        Some("resource_link") => format!("[{}]({})", word(&block["name"]), word(&block["uri"])),
        Some("resource") => format!("[blob resource: {}]", word(&resource["uri"])),
        Some(kind @ ("image" | "audio")) => format!("[{kind}: {}]", word(&block["mimeType"])),
        _ => String::new(),
    }
}
