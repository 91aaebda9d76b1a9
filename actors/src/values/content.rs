use std::{borrow::Cow, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Detail, TurnInput, headline};

/// Something sent along with a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Attachment {
    /// More text.
    Text {
        /// The text.
        text: String,
    },
    /// An image.
    ImageUrl {
        /// Where the image is.
        image_url: ImageUrl,
        /// How closely the model should look.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        detail: Option<Detail>,
    },
    /// A document.
    File {
        /// The document, or its id at a provider.
        file: FilePart,
    },
}

/// The address of an image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ImageUrl {
    /// An `https:` or `data:` URL.
    pub url: String,
    /// The detail level, where OpenAI's own format puts it. The one beside `image_url` wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
}

/// A document, inline or by reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FilePart {
    /// The id a provider gave an uploaded file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_id: Option<String>,
    /// The name shown to the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filename: Option<String>,
    /// The content, as a `data:` URL or bare base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_data: Option<String>,
}

impl Attachment {
    /// More text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// An image at an `https:` or `data:` URL.
    pub fn image(url: impl Into<String>) -> Self {
        Self::ImageUrl { image_url: ImageUrl { url: url.into(), detail: None }, detail: None }
    }

    /// A document given as a `data:` URL.
    pub fn file(filename: impl Into<String>, data: impl Into<String>) -> Self {
        Self::File { file: FilePart { filename: Some(filename.into()), file_data: Some(data.into()), file_id: None } }
    }

    /// A document already uploaded to a provider.
    pub fn file_id(id: impl Into<String>) -> Self {
        Self::File { file: FilePart { file_id: Some(id.into()), ..FilePart::default() } }
    }

    /// What stands for it in a text, for a model that cannot be shown it.
    #[doc(hidden)]
    pub fn placeholder(&self) -> Cow<'_, str> {
        match self {
            Self::Text { text } => text.into(),
            Self::ImageUrl { image_url, .. } => {
                let mime = image_url.url.strip_prefix("data:").and_then(|rest| rest.split([';', ',']).next());
                format!("[image: {}]", headline(mime.unwrap_or("not shown"), 80)).into()
            }
            Self::File { file } => format!("[file: {}]", file.filename.as_deref().unwrap_or("not shown")).into(),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Text { text } => text.len(),
            Self::ImageUrl { image_url, .. } => image_url.url.len(),
            Self::File { file } => {
                [&file.file_id, &file.filename, &file.file_data].into_iter().flatten().map(String::len).sum()
            }
        }
    }
}

/// One step of a conversation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Message {
    /// A prompt.
    User(Arc<TurnInput>),
    /// What the agent said and asked for, in order.
    Assistant(Vec<Part>),
    /// One result for each call of the message before, in the order of the calls.
    ToolResults(Vec<ToolResult>),
}

/// A piece of an assistant's message.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Part {
    /// Text of the answer.
    Text(String),
    /// A call to a tool.
    Call(ToolCall),
    /// State that only its origin can read.
    Opaque(Opaque),
}

impl Part {
    /// Adds it to a message, where text that follows text is one part.
    pub(crate) fn add_to(self, parts: &mut Vec<Self>) {
        match (parts.last_mut(), self) {
            (Some(Self::Text(text)), Self::Text(more)) => text.push_str(&more),
            (_, part) => parts.push(part),
        }
    }
}

/// A signature or a reasoning block, which must go back to where it came from and nowhere else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Opaque {
    /// Who made it.
    pub origin: String,
    /// The state, untouched.
    pub data: Value,
}

impl Opaque {
    /// State made by `origin`.
    pub fn new(origin: impl Into<String>, data: Value) -> Self {
        Self { origin: origin.into(), data }
    }
}

/// A call to a tool, by a model or inside a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name, or a worker's title for the call.
    pub name: String,
    /// The arguments.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub arguments: Value,
    /// What sort of action it is, such as `read` or `execute`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// State that the provider attached to this call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

impl ToolCall {
    /// A call to the tool `name`.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments, kind: None, opaque: None }
    }
}

/// What a tool call gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub id: String,
    /// The name in the call.
    pub name: String,
    /// The result as text.
    pub text: String,
    /// Images that came with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// Whether the call failed.
    #[serde(default)]
    pub is_error: bool,
}

impl ToolResult {
    /// A successful result for `call`.
    pub fn new(call: &ToolCall, text: impl Into<String>) -> Self {
        let (id, name) = (call.id.clone(), call.name.clone());
        Self { id, name, text: text.into(), attachments: Vec::new(), is_error: false }
    }

    /// A failure of `call`.
    pub fn error(call: &ToolCall, text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new(call, text) }
    }

    /// The same call's result, with nothing but `text`.
    pub(crate) fn replaced_by(&self, text: impl Into<String>) -> Self {
        let (id, name) = (self.id.clone(), self.name.clone());
        Self { id, name, text: text.into(), attachments: Vec::new(), is_error: self.is_error }
    }
}
