//! A model that follows the script in its prompt.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing::post};
use callboard::{
    Builder, Config, Message, Result, Runtime, StopReason, ToolCall, async_trait,
    providers::{About, Answer, ModelRequest, Provider, ProviderSettings},
};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

/// The prompt is a list of rounds, and a round is a list of `[tool, arguments]`. The answer is every result, as JSON.
#[derive(Clone, Default)]
pub struct Script {
    /// The system prompt and the tools' names of the latest request.
    shown: Arc<Mutex<(String, Vec<String>)>>,
    /// How many images the results in it had.
    images: Arc<Mutex<usize>>,
}

#[async_trait]
impl Provider for Script {
    type Options = serde_json::Map<String, Value>;

    fn about(&self) -> About {
        About::new("script").tools(true).vision(true)
    }

    async fn complete(&self, request: &ModelRequest<'_>, _: Self::Options, answer: &mut Answer) -> Result<StopReason> {
        let names = request.tools.iter().map(|tool| tool.name.clone()).collect();
        *self.shown.lock().unwrap() = (request.system.unwrap_or_default().to_owned(), names);
        let own = request.messages.iter().rev().take_while(|message| !matches!(message, Message::User(_)));
        let mut rounds: Vec<_> =
            own.filter_map(|it| if let Message::ToolResults(all) = it { Some(all) } else { None }).collect();
        rounds.reverse();
        *self.images.lock().unwrap() = rounds.iter().flat_map(|all| all.iter()).map(|it| it.attachments.len()).sum();
        let script: Vec<Vec<(String, Value)>> = serde_json::from_str(&request.input.prompt).unwrap_or_default();
        match script.get(rounds.len()) {
            Some(calls) => calls.iter().for_each(|(name, it)| answer.call(ToolCall::new("", name, it.clone()), None)),
            None => answer.write(&json!(Vec::from_iter(rounds.into_iter().flatten().map(|it| &it.text))).to_string()),
        }
        Ok(StopReason::EndTurn)
    }
}

impl Script {
    pub fn add_to(&self, builder: Builder) -> Builder {
        builder.provider("script", self.clone(), ProviderSettings::default().with_model("m"))
    }

    /// A runtime on `config`, whose agents answer with this model.
    pub async fn start(&self, mut config: Value) -> Runtime {
        config["store"] = "memory".into();
        let config: Config = config.to_string().parse().unwrap();
        self.add_to(config.builder().await.unwrap()).start().await.unwrap()
    }

    pub fn system(&self) -> String {
        self.shown.lock().unwrap().0.clone()
    }

    pub fn images(&self) -> usize {
        *self.images.lock().unwrap()
    }

    pub fn tools(&self) -> Vec<String> {
        self.shown.lock().unwrap().1.clone()
    }
}

/// The same model as a service in OpenAI's format, for the binary.
pub struct Served(String, #[allow(dead_code)] AbortOnDropHandle<()>);

pub async fn serve() -> Served {
    let answer = async |Json(request): Json<Value>| {
        let messages = request["messages"].as_array().unwrap();
        let own = &messages[messages.iter().rposition(|message| message["role"] == "user").unwrap()..];
        let of = |role: &'static str| own.iter().filter(move |message| message["role"] == role);
        let script: Vec<Vec<(String, Value)>> = serde_json::from_str(own[0]["content"].as_str().unwrap()).unwrap();
        let call = |(index, (name, it)): (usize, &(String, Value))| json!({"index": index, "function": {"name": name, "arguments": it.to_string()}});
        let delta = match script.get(of("assistant").count()) {
            Some(calls) => json!({"tool_calls": Vec::from_iter(calls.iter().enumerate().map(call))}),
            None => json!({"content": json!(Vec::from_iter(of("tool").map(|it| &it["content"]))).to_string()}),
        };
        let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]});
        ([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    };
    let (url, serving) = super::listen(Router::new().route("/chat/completions", post(answer))).await;
    Served(url, serving)
}

impl Served {
    /// A config whose one agent has these `settings`.
    pub fn config(&self, settings: Value) -> Value {
        let provider = json!({"type": "openai", "baseUrl": self.0, "apiKey": "test", "models": ["m"]});
        json!({"providers": {"script": provider}, "agents": {"a": settings}})
    }
}

/// The prompt for one round of `calls`.
pub fn round(calls: Value) -> String {
    json!([calls]).to_string()
}

#[track_caller]
pub fn results(answer: &str) -> Vec<String> {
    serde_json::from_str(answer).unwrap_or_else(|_| panic!("not the results: {answer:?}"))
}
