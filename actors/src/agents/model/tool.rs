//! Tools that a model may call, and the sources that offer them.

use std::{
    marker::PhantomData,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    ToolContext, ToolDefinition,
    portable::{Renames, portable_name, portable_schema},
};
use crate::{Attachment, Error, Result, ToolCall, ToolResult, headline, parse_at};

/// How many faults in a call's arguments are looked at for blank values.
const MAX_BLANKS: usize = 1024;
/// The largest image, as base64, that every provider takes, and the most of them in one result.
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_IMAGES: usize = 16;

/// Something a model can call.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// Its name, description and arguments.
    fn spec(&self) -> &ToolSpec;

    /// Runs it. The arguments of a model's call have been checked against the spec's schema.
    ///
    /// An error or a panic goes back to the model as a failed result. On a cancel or a timeout this future is
    /// dropped: stop the work in a `Drop`.
    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput>;
}

/// A set of tools that can change, such as those of an MCP server.
#[async_trait]
pub trait ToolSource: Send + Sync + 'static {
    /// The tools as they are now. Asked at the start of every turn, so keep them between turns.
    ///
    /// After an error, or after a minute, the turn goes on without them and with a warning.
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>>;

    /// How to use the tools, for the model's system prompt. Asked after [`ToolSource::tools`], if that gave any.
    async fn instructions(&self) -> Option<String> {
        None
    }
}

/// What a tool is called, does and takes.
pub struct ToolSpec {
    name: String,
    description: String,
    input_schema: Value,
    read_only: bool,
    /// Whether it takes its source's prefix when another source's tool has its name.
    pub(crate) gives_way: bool,
    /// Its name with that prefix, or without it once it has been renamed. A rule may know it by either.
    pub(crate) alias: Option<String>,
    /// Both are made on first use and kept.
    shown: OnceLock<(ToolDefinition, Renames)>,
    validator: OnceLock<Option<crate::Schema>>,
}

impl ToolSpec {
    /// A tool whose arguments match `input_schema`. Any name and any JSON Schema will do: models are shown a form
    /// that their provider accepts.
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> Self {
        let (name, description, shown, validator) = (name.into(), description.into(), OnceLock::new(), OnceLock::new());
        Self { name, description, input_schema, read_only: false, gives_way: false, alias: None, shown, validator }
    }

    pub(super) fn renamed(&self, name: String) -> Self {
        let renamed = Self::new(name, &self.description, self.input_schema.clone());
        Self { alias: Some(self.name.clone()), ..renamed.read_only(self.read_only) }
    }

    /// Says whether it only reads. The permission policy `allow-reads` lets such a tool run unasked.
    #[must_use]
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its arguments, as it was given.
    pub fn input_schema(&self) -> &Value {
        &self.input_schema
    }

    /// Whether it only reads.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    pub(super) fn shown(&self) -> &(ToolDefinition, Renames) {
        self.shown.get_or_init(|| {
            let (input_schema, renames) = portable_schema(&self.input_schema);
            let (name, description) = (portable_name(&self.name).into_owned(), self.description.clone());
            (ToolDefinition { name, description, input_schema }, renames)
        })
    }

    /// Takes out each `null` or `""` that the schema refuses, if the rest then fits. Many models fill in so the optional
    /// arguments that they mean to leave out.
    pub(super) fn drop_blanks(&self, arguments: &mut Value) {
        let Some(validator) = self.validator() else { return };
        let is_blank = |place: &String| arguments.pointer(place).is_some_and(|value| value.is_null() || value == "");
        let blanks: Vec<_> = validator.wrong_places(arguments).take(MAX_BLANKS).filter(is_blank).collect();
        if blanks.is_empty() {
            return;
        }
        let mut meant = arguments.clone();
        for (parent, key) in blanks.iter().filter_map(|place| place.rsplit_once('/')) {
            let key = key.replace("~1", "/").replace("~0", "~");
            meant.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|fields| fields.shift_remove(&key));
        }
        if validator.matches(&meant) {
            *arguments = meant;
        }
    }

    fn validator(&self) -> Option<&crate::Schema> {
        self.validator.get_or_init(|| crate::Schema::compile(&self.input_schema).ok()).as_ref()
    }

    /// Says what is wrong with `arguments`. Where the schema cannot be compiled, the tool is left to judge them.
    pub fn check(&self, arguments: &Value) -> Result<()> {
        if !arguments.is_object() {
            let given = headline(&arguments.to_string(), 300);
            return Err(Error::invalid(format!("the arguments must be a JSON object, but were {given}")));
        }
        let faults = self.validator().into_iter().flat_map(|schema| schema.mismatches(arguments));
        let faults: Vec<_> = faults.map(|fault| format!("arguments{}: {}", fault.place, fault.what)).collect();
        if faults.is_empty() { Ok(()) } else { Err(Error::invalid(faults.join("; "))) }
    }
}

impl std::fmt::Debug for ToolSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ToolSpec").field("name", &self.name).finish_non_exhaustive()
    }
}

/// What a tool gives back. Text converts into one, and so does JSON.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ToolOutput {
    blocks: Vec<String>,
    has_text: bool,
    /// Each as its media type and its base64.
    images: Vec<(String, String)>,
    structured: Option<Value>,
    is_error: bool,
}

impl ToolOutput {
    /// Adds a block of text, or a resource that is text.
    pub fn with_text(mut self, text: impl Into<String>) -> Self {
        let text = text.into();
        self.has_text |= !text.is_empty();
        self.blocks.push(text);
        self
    }

    /// Adds an image. A provider that cannot take it gets `[image: mime/type]`.
    pub fn with_image(mut self, mime: impl Into<String>, base64: impl Into<String>) -> Self {
        self.images.push((mime.into(), base64.into()));
        self
    }

    /// Adds content that no model is shown. It is told `[kind: name]`, such as `[blob resource: file:///a.zip]`.
    pub fn with_placeholder(mut self, kind: &str, name: &str) -> Self {
        self.blocks.push(format!("[{kind}: {name}]"));
        self
    }

    /// Sets the result as JSON, which a model is given when there is no text.
    pub fn with_structured(self, structured: Value) -> Self {
        Self { structured: Some(structured), ..self }
    }

    /// Says whether the call failed.
    pub fn with_error(self, is_error: bool) -> Self {
        Self { is_error, ..self }
    }

    /// The result of `call` as a model is given it, with text past `max_chars` cut.
    pub(crate) fn into_result(mut self, call: &ToolCall, max_chars: usize) -> ToolResult {
        if let Some(structured) = self.structured.filter(|_| !self.has_text) {
            self.blocks.insert(0, structured.to_string());
        }
        let mut attachments = Vec::new();
        for (mime, base64) in self.images {
            if base64.len() <= MAX_IMAGE_BYTES && attachments.len() < MAX_IMAGES {
                attachments.push(Attachment::image(format!("data:{mime};base64,{base64}")));
            } else {
                self.blocks.push(format!("[image: {mime}]"));
            }
        }
        self.blocks.retain(|block| !block.is_empty());
        let mut text = self.blocks.join("\n");
        if let Some((end, _)) = text.char_indices().nth(max_chars) {
            let left_out = text[end..].chars().count();
            text = format!("{}\n[result cut here: {left_out} more characters were left out]", &text[..end]);
        }
        ToolResult { attachments, is_error: self.is_error, ..ToolResult::new(call, text) }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::default().with_text(text)
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for ToolOutput {
    fn from(structured: Value) -> Self {
        Self::default().with_structured(structured)
    }
}

/// A tool made from a closure by [`tool_fn`].
pub struct FnTool<F, A> {
    spec: ToolSpec,
    run: F,
    arguments: PhantomData<fn(A)>,
}

/// Makes a tool from an async closure. The type of its argument gives the schema.
///
/// ```
/// # use callboard_actors::model::tool_fn;
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum {
///     numbers: Vec<f64>,
/// }
///
/// let add = tool_fn("add", "Adds numbers.", |sum: Sum| async move { Ok(sum.numbers.iter().sum::<f64>().to_string()) });
/// ```
pub fn tool_fn<F, A, Fut, R>(name: impl Into<String>, description: impl Into<String>, run: F) -> FnTool<F, A>
where
    F: Fn(A) -> Fut + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema + Send + 'static,
    Fut: Future<Output = Result<R>> + Send,
    R: Into<ToolOutput>,
{
    FnTool { spec: ToolSpec::new(name, description, schemars::schema_for!(A).to_value()), run, arguments: PhantomData }
}

impl<F, A> FnTool<F, A> {
    /// Marks it as a tool that only reads.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { spec: self.spec.read_only(true), ..self }
    }
}

#[async_trait]
impl<F, A, Fut, R> Tool for FnTool<F, A>
where
    F: Fn(A) -> Fut + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema + Send + 'static,
    Fut: Future<Output = Result<R>> + Send,
    R: Into<ToolOutput>,
{
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, _: &ToolContext) -> Result<ToolOutput> {
        (self.run)(parse_at("arguments", &arguments)?).await.map(Into::into)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_blank_that_the_schema_refuses_counts_as_absent() {
        let filter = json!({"type": "object", "properties": {"a/b": {"enum": ["x"]}}});
        let properties = json!({"id": {"type": "integer"}, "limit": {"type": "integer"}, "note": {"type": "string"}, "filter": filter});
        let spec = ToolSpec::new("", "", json!({"properties": properties, "required": ["id"]}));
        for (mut given, meant) in [
            (json!({"id": 1, "limit": "", "note": null}), json!({"id": 1})),
            (json!({"id": 1, "note": "", "filter": {"a/b": ""}}), json!({"id": 1, "note": "", "filter": {}})),
            (json!({"id": null}), json!({"id": null})),
        ] {
            spec.drop_blanks(&mut given);
            assert_eq!(given, meant);
        }
    }

    #[test]
    fn results_become_text() {
        let empty = ToolOutput::default;
        let cases = [
            (empty().with_text("a").with_text("b").with_structured(json!({"n": 1})), "a\nb"),
            (empty().with_text("").with_structured(json!({"n": 1})), "{\"n\":1}"),
            (empty().with_placeholder("blob resource", "x:y").with_structured(json!(1)), "1\n[blob resource: x:y]"),
            (empty().with_image("image/png", "A".repeat(MAX_IMAGE_BYTES + 1)), "[image: image/png]"),
        ];
        let call = ToolCall::new("1", "tool", Value::Null);
        for (output, text) in cases {
            assert_eq!(output.into_result(&call, 100).text, text);
        }
        let cut = ToolOutput::from("ééééé").into_result(&call, 2);
        assert_eq!(cut.text, "éé\n[result cut here: 3 more characters were left out]");
    }
}
