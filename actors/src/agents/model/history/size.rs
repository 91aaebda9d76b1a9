//! How large a request is, by estimate, and how a text is made smaller.

use std::borrow::Cow;

use crate::{Attachment, Message, Part, ToolResult, json_bytes, model::ModelRequest};

const BYTES_PER_TOKEN: usize = 4;
/// What an image or a document counts as. Its size in bytes says little about its size in tokens.
const MEDIA_BYTES: usize = 4000;
/// What the role and the separators of a message count as.
const MESSAGE_BYTES: usize = 16;

pub fn tokens(message: &Message) -> u64 {
    let part = |part: &Part| match part {
        Part::Text(text) => text.len(),
        Part::Call(call) => call.name.len() + json_bytes(&call.arguments),
        Part::Opaque(_) => 0,
    };
    let bytes = match message {
        Message::User(input) => input.prompt.len() + attached_bytes(&input.attachments),
        Message::Assistant(parts) => parts.iter().map(part).sum(),
        Message::ToolResults(results) => results.iter().map(result_bytes).sum(),
    };
    ((bytes + MESSAGE_BYTES) / BYTES_PER_TOKEN) as u64
}

/// The size of all in `request` that is not a message.
pub fn fixed_tokens(request: &ModelRequest) -> u64 {
    let tools =
        request.tools.iter().map(|tool| tool.name.len() + tool.description.len() + json_bytes(&tool.input_schema));
    let bytes = request.system.map_or(0, str::len) + request.output_schema.map_or(0, json_bytes) + tools.sum::<usize>();
    (bytes / BYTES_PER_TOKEN) as u64
}

pub fn bytes(tokens: u64) -> usize {
    usize::try_from(tokens).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN)
}

pub(super) fn result_bytes(result: &ToolResult) -> usize {
    result.text.len() + attached_bytes(&result.attachments)
}

pub(super) fn attached_bytes(attachments: &[Attachment]) -> usize {
    attachments.iter().map(|each| if let Attachment::Text { text } = each { text.len() } else { MEDIA_BYTES }).sum()
}

/// About `most` bytes of `text`: its start, a mark, and its end, where a log has its verdict.
pub(super) fn abridge(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(most / 3 * 2), text.ceil_char_boundary(text.len() - most / 3));
    format!("{}\n[{} bytes were cut here, to fit the context]\n{}", &text[..head], tail - head, &text[tail..]).into()
}
