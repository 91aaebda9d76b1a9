//! The model side, against a scripted HTTP server. Most tests run once for each wire format.

mod budget;
mod caching;
mod calls;
mod clouds;
mod compaction;
mod compatible;
mod conversation;
mod cost;
mod custom;
mod faults;
mod files;
mod fuzz;
mod keys;
mod media;
mod mock;
mod ollama;
mod reasoning;
mod refusals;
mod requests;
mod resilience;
mod service;
mod tools;
mod wedges;
mod wire;

use callboard::{
    Builder, Config, Error, Prompt, Runtime, SessionId, TurnView,
    providers::{Tool, tool_fn},
};
use mock::{Mock, Reply};
use serde_json::{Value, json};
use wire::{Said, Wire};

use crate::support::{soon, with};

const KEY: &str = "sk-test-0123456789";

/// Runs each of the named async functions as five tests, one for each format.
macro_rules! for_each_format {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::providers::{Wire, for_each_format};
            for_each_format!(@ $test: openai Chat, responses Responses, anthropic Anthropic, gemini Gemini, ollama Ollama);
        }
    )*};
    (@ $test:ident: $($name:ident $wire:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            super::$test(Wire::$wire).await;
        }
    )*};
}
pub(crate) use for_each_format;

/// The config of a provider at `mock`, with the model `m`. It is not retried unless `more` says so.
fn provider(wire: Wire, mock: &Mock, more: Value) -> Value {
    with(json!({"type": wire.name(), "baseUrl": mock.url, "apiKey": KEY, "models": ["m"], "maxRetries": 0}), more)
}

async fn builder(config: Value) -> Builder {
    with(json!({"store": "memory"}), config).to_string().parse::<Config>().unwrap().builder().await.unwrap()
}

fn prompt(fields: Value) -> Prompt {
    serde_json::from_value(with(json!({"prompt": "hi"}), fields)).unwrap()
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    city: String,
}

fn weather() -> impl Tool {
    tool_fn("weather", "Tells the weather.", |place: Place| async move { Ok(format!("sunny in {}", place.city)) })
}

/// A session of the agent `assistant`.
struct Chat {
    runtime: Runtime,
    session: SessionId,
}

impl Chat {
    async fn start(builder: Builder) -> Self {
        Self::open(builder.start().await.unwrap()).await
    }

    async fn open(runtime: Runtime) -> Self {
        let session = runtime.create_session("assistant").await.unwrap().session_id;
        Self { runtime, session }
    }

    /// With one provider, `p`, at a new mock.
    async fn with(wire: Wire, more: Value) -> (Self, Mock) {
        let mock = Mock::start().await;
        (Self::start(builder(json!({"providers": {"p": provider(wire, &mock, more)}})).await).await, mock)
    }

    async fn new(wire: Wire) -> (Self, Mock) {
        Self::with(wire, json!({})).await
    }

    /// With one provider, `p`, which is `service`.
    async fn served(service: &service::Service, more: Value, agent: Value) -> Self {
        let config = json!({"providers": {"p": service.provider(more)}, "agents": {"assistant": agent}});
        Self::start(builder(config).await.tool(service::reader())).await
    }

    async fn ask(&self, prompt: impl Into<Prompt>) -> TurnView {
        soon(self.runtime.prompt(&self.session, prompt)).await.unwrap()
    }

    /// The failure of the turn, and the text it kept.
    async fn fail(&self, prompt: impl Into<Prompt>) -> (Error, String) {
        let turn = self.runtime.submit(&self.session, prompt).await.unwrap();
        let error = soon(turn.finished()).await.and_then(TurnView::into_result).unwrap_err();
        let status = self.runtime.status(&self.session, Default::default()).await.unwrap();
        (error, status.turn.unwrap().text)
    }
}

#[track_caller]
fn assert_warns(turn: &TurnView, words: &str) {
    assert!(turn.outcome.warnings.iter().any(|warning| warning.contains(words)), "{:?}", turn.outcome.warnings);
}

#[track_caller]
fn assert_error(error: &Error, kind: callboard::ErrorKind, reason: &str, retryable: bool) {
    assert_eq!((error.kind(), error.reason(), error.is_retryable()), (kind, reason, retryable), "{error}");
}
