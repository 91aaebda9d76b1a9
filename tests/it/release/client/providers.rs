//! Providers, tools, and the agents that use them.

use std::{
    borrow::Cow,
    fmt::Debug,
    num::{NonZeroU64, NonZeroUsize},
    path::Path,
    sync::Arc,
    time::Duration,
};

use callboard::{
    Attachment, Builder, Config, Error, ErrorKind, Message, Opaque, PermissionPolicy, Prompt, Result, Runtime,
    RuntimeParams, StopReason, ToolCall, Turn, TurnInput, Usage, async_trait,
    providers::{
        About, Answer, CONTEXT_OVERFLOW, Fallback, Files, FnTool, ModelAgent, ModelRequest, Provider, ProviderConfig,
        ProviderSettings, ProviderType, Tool, ToolContext, ToolDefinition, ToolOutput, ToolSource, ToolSpec,
        UploadedFile, portable_name, tool_fn,
    },
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Later, Plain, Serde, Shared};
use crate::support::{Model, soon};

traits! {
    Fallback: [Plain + Clone + Debug + DeserializeOwned + JsonSchema];
    ProviderType: [Plain + Copy + Debug + DeserializeOwned + Eq + JsonSchema];
    About, ProviderSettings: [Plain + Clone + Debug + Default];
    Answer, Files, ToolSpec: [Shared + Debug];
    ModelAgent, ProviderConfig: [Plain + Clone + Debug + Default + DeserializeOwned + JsonSchema];
    ModelRequest<'static>: [Plain + Copy + Debug];
    ToolContext: [Shared + Clone + Default];
    ToolDefinition: [Plain + Debug];
    ToolOutput: [Plain + Clone + Debug + Default + From<String> + From<Value> + for<'a> From<&'a str>];
    UploadedFile: [Plain + Clone + Debug + Serde];
}

variants! { Fallback { Provider(String), Model { provider: String, model: String } } }
variants! { ProviderType { Openai, OpenaiResponses, Anthropic, GoogleGemini, Ollama } }

functions! { ProviderType:
    fn name(it: ProviderType) -> &'static str;
}

functions! { About:
    fn new(kind: impl Into<String>) -> About;
    fn display_name(it: About, name: impl Into<String>) -> About;
    fn description(it: About, description: impl Into<String>) -> About;
    fn streaming(it: About, streaming: bool) -> About;
    fn tools(it: About, tools: bool) -> About;
    fn vision(it: About, vision: bool) -> About;
    fn json_mode(it: About, json_mode: bool) -> About;
    fn file_store(it: About, name: impl Into<String>) -> About;
}

functions! { Answer:
    fn write(it: &mut Answer, text: &str);
    fn think(it: &mut Answer, text: &str);
    fn call(it: &mut Answer, call: ToolCall, state: Option<Value>);
    fn keep(it: &mut Answer, state: Value);
    fn usage(it: &mut Answer, usage: Usage);
    fn warn(it: &mut Answer, warning: impl Into<String>);
    fn retry_after(it: &mut Answer, wait: Duration);
    fn start_over(it: &mut Answer) -> bool;
}

functions! { Files:
    fn new(id: &str, provider: &ProviderConfig) -> Result<Files>;
    fn from_config(config: &Config, id: Option<&str>) -> Result<Files>;
    fn upload(it: &Files, path: impl AsRef<Path> + Send) -> impl Later<Result<UploadedFile>>;
    fn upload_bytes(it: &Files, filename: &str, bytes: Vec<u8>) -> impl Later<Result<UploadedFile>>;
    fn delete(it: &Files, id: &str) -> impl Later<Result<()>>;
}

fields! { ModelAgent {
    default_provider_id: Option<String>, providers: Option<Vec<String>>, fallback: Vec<Fallback>,
    description: Option<String>, system_prompt: Option<String>, capabilities: Vec<String>, defaults: RuntimeParams,
    mcp_servers: Option<Vec<String>>, max_tool_rounds: u32, permissions: PermissionPolicy, tool_timeout_ms: u64,
    max_tool_result_chars: usize,
} }

functions! { ModelAgent:
    fn with_system_prompt(it: ModelAgent, prompt: impl Into<String>) -> ModelAgent;
    fn with_permissions(it: ModelAgent, permissions: PermissionPolicy) -> ModelAgent;
    fn configure(it: ModelAgent, change: impl FnOnce(&mut ModelAgent)) -> ModelAgent;
}

fields! { ModelRequest<'static> {
    provider: &'static str, model: &'static str, system: Option<&'static str>, messages: &'static [&'static Message],
    input: &'static TurnInput, tools: &'static [&'static ToolDefinition], params: &'static RuntimeParams,
    output_schema: Option<&'static Value>,
} }

functions! { ModelRequest<'_>:
    fn own_state<'s>(it: &ModelRequest<'_>, state: &'s Opaque) -> Option<&'s Value>;
    fn owns_file(it: &ModelRequest<'_>, id: &str) -> bool;
    fn limit_is_budget(it: &ModelRequest<'_>) -> bool;
    fn instructions<'a>(it: &ModelRequest<'a>) -> Option<Cow<'a, str>>;
    fn estimated_tokens(it: &ModelRequest<'_>) -> u64;
}

fields! { ProviderConfig {
    models: Vec<String>, defaults: RuntimeParams, max_concurrent: usize, max_retries: u32, context_tokens: Option<u64>,
    idle_timeout_ms: NonZeroU64, timeout_ms: NonZeroU64, max_response_bytes: NonZeroUsize,
} }

functions! { ProviderConfig:
    fn new(kind: ProviderType) -> ProviderConfig;
    fn with_base_url(it: ProviderConfig, url: impl Into<String>) -> ProviderConfig;
    fn with_api_key(it: ProviderConfig, key: impl Into<String>) -> ProviderConfig;
    fn with_header(it: ProviderConfig, name: impl Into<String>, value: impl Into<String>) -> ProviderConfig;
    fn with_model(it: ProviderConfig, model: impl Into<String>) -> ProviderConfig;
    fn add_to(it: ProviderConfig, builder: Builder, id: impl Into<String>) -> Builder;
    fn add_to_running(it: ProviderConfig, runtime: &Runtime, id: &str) -> Result<()>;
}

fields! { ProviderSettings {
    models: Vec<String>, defaults: RuntimeParams, max_concurrent: usize, max_retries: u32, context_tokens: Option<u64>,
} }

functions! { ProviderSettings:
    fn with_model(it: ProviderSettings, model: impl Into<String>) -> ProviderSettings;
}

functions! { ToolContext:
    fn turn(it: &ToolContext) -> Option<&Turn>;
}

fields! { ToolDefinition { name: String, description: String, input_schema: Value } }

functions! { ToolOutput:
    fn with_text(it: ToolOutput, text: impl Into<String>) -> ToolOutput;
    fn with_image(it: ToolOutput, mime: impl Into<String>, base64: impl Into<String>) -> ToolOutput;
    fn with_placeholder(it: ToolOutput, kind: &str, name: &str) -> ToolOutput;
    fn with_structured(it: ToolOutput, structured: Value) -> ToolOutput;
    fn with_error(it: ToolOutput, is_error: bool) -> ToolOutput;
}

functions! { ToolSpec:
    fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> ToolSpec;
    fn read_only(it: ToolSpec, read_only: bool) -> ToolSpec;
    fn name(it: &ToolSpec) -> &str;
    fn description(it: &ToolSpec) -> &str;
    fn input_schema(it: &ToolSpec) -> &Value;
    fn is_read_only(it: &ToolSpec) -> bool;
    fn check(it: &ToolSpec, arguments: &Value) -> Result<()>;
}

fields! { UploadedFile { id: String, filename: String, bytes: u64 } }

functions! { UploadedFile:
    fn attachment(it: &UploadedFile) -> Attachment;
}

traits! { FnTool<fn(), ()>: [Shared]; }

const _: for<'a> fn(&'a str) -> Cow<'a, str> = portable_name;
const _: fn(&dyn ToolSource) = |_| {};

fn closure_tool<F, A, Fut, R>(name: impl Into<String>, about: impl Into<String>, run: F) -> impl Tool
where
    F: Fn(A) -> Fut + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema + Send + 'static,
    Fut: Future<Output = Result<R>> + Send,
    R: Into<ToolOutput>,
{
    let tool: FnTool<F, A> = tool_fn::<F, A, Fut, R>(name, about, run);
    tool.read_only()
}

#[derive(serde::Deserialize, JsonSchema)]
struct Word {
    #[serde(default)]
    word: String,
}

/// Has only the required methods, and always fails.
struct Dark;

#[async_trait]
impl Provider for Dark {
    type Options = Word;

    fn about(&self) -> About {
        About::new("dark")
    }

    async fn complete(&self, _: &ModelRequest<'_>, _: Word, _: &mut Answer) -> Result<StopReason> {
        Err(Error::new(ErrorKind::Transport, "dark", "the house is dark"))
    }
}

/// Has every method. It calls each tool with its option, and answers with their results.
struct Prompter;

#[async_trait]
impl Provider for Prompter {
    type Options = Word;

    fn about(&self) -> About {
        About::new("prompter").display_name("Prompter").description("Prompts.").streaming(true).tools(true)
    }

    async fn complete(&self, request: &ModelRequest<'_>, options: Word, answer: &mut Answer) -> Result<StopReason> {
        answer.usage(Usage::new(2, 1));
        if let Some(Message::ToolResults(results)) = request.messages.last() {
            let mut texts: Vec<_> = results.iter().map(|result| result.text.as_str()).collect();
            texts.sort_unstable();
            answer.write(&format!("{}: {}", request.system.unwrap(), texts.join(" ")));
        } else {
            for tool in request.tools {
                answer.call(ToolCall::new(&tool.name, &tool.name, json!({"word": options.word})), None);
            }
        }
        Ok(StopReason::EndTurn)
    }

    async fn models(&self) -> Result<Vec<String>> {
        Ok(vec!["book".into()])
    }

    async fn default_model(&self) -> Result<Option<String>> {
        Ok(Some("book".into()))
    }

    async fn context_tokens(&self, _model: &str) -> Option<u64> {
        Some(100_000)
    }
}

/// Answers with the prompt of the turn that called it.
struct Cue(ToolSpec);

#[async_trait]
impl Tool for Cue {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput> {
        self.0.check(&arguments)?;
        Ok(ToolOutput::default().with_text(context.turn().unwrap().prompt()))
    }
}

struct Cues;

#[async_trait]
impl ToolSource for Cues {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        Ok(vec![Arc::new(Cue(ToolSpec::new("cue", "Gives the cue.", json!({"type": "object"}))))])
    }
}

#[tokio::test]
async fn a_provider_of_ones_own_calls_tools_of_ones_own() {
    let shout = closure_tool("shout", "Shouts.", async |Word { word }| Ok(word.to_uppercase()));
    let builder = Runtime::builder().provider("own", Prompter, ProviderSettings::default()).tool(shout);
    let agent = ModelAgent::default().with_system_prompt("heard").with_permissions(PermissionPolicy::Allow);
    let runtime = builder.tool_source("cues", Cues).model_agent("model", agent).start().await.unwrap();
    assert_eq!(runtime.check_provider("own").await.unwrap(), ["book"]);

    let options = json!({"word": "lights"}).as_object().cloned();
    let prompt = Prompt::new("go").with_params(|params| params.provider_specific = options);
    let turn = soon(runtime.delegate("model", prompt)).await.unwrap();
    assert_eq!((turn.text.as_str(), turn.model.as_deref()), ("heard: LIGHTS go", Some("book")));
    assert_eq!(turn.usage, Some(Usage::new(4, 2)));
    assert_eq!((CONTEXT_OVERFLOW, &*portable_name("plain")), ("context_overflow", "plain"));
}

#[tokio::test]
async fn an_agent_falls_back_to_a_built_in_provider() {
    let (model, runtime) = (Model::start().await, Runtime::builder().start().await.unwrap());
    let mut settings = ProviderSettings::default().with_model("none");
    settings.max_retries = 0;
    runtime.add_provider("dark", Dark, settings).unwrap();
    let url = model.config(json!({}))["providers"]["local"]["baseUrl"].take();
    let mock = ProviderConfig::new(ProviderType::Openai).with_base_url(url.as_str().unwrap()).with_api_key("test");
    mock.with_model("m").add_to_running(&runtime, "mock").unwrap();
    let agent = ModelAgent::default().configure(|agent| {
        agent.default_provider_id = Some("dark".into());
        agent.fallback = vec![Fallback::Provider("mock".into())];
    });
    runtime.add_model_agent("model", agent).unwrap();

    let turn = soon(runtime.delegate("model", "places")).await.unwrap();
    assert_eq!((turn.text.as_str(), turn.provider.as_deref()), ("places", Some("mock")));
}
