//! A loopback model in OpenAI's format. The first word of the prompt chooses what it does.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use futures::{StreamExt, future::OptionFuture, stream};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

pub struct Model {
    url: String,
    /// One clone is inside every response that is still open.
    open: Arc<()>,
    heard: Arc<Mutex<Vec<String>>>,
    keys: Arc<Mutex<Vec<String>>>,
    _server: AbortOnDropHandle<()>,
}

impl Model {
    /// `hang` streams a word and never ends, `slow MS` streams a word and ends after that long, `big N` answers with
    /// N copies of [`Model::PIECE`], `recall` lists the conversation, `refuse` gets status 500, `cut` stops in
    /// mid-stream, `drip MS [GAP]` streams a word every 20 ms, or every GAP, for that long, `call TOOL` calls that tool,
    /// and anything else, a tool's result too, is echoed.
    pub async fn start() -> Self {
        let (open, heard) = (Arc::new(()), Arc::new(Mutex::new(Vec::new())));
        let (weak, log) = (Arc::downgrade(&open), heard.clone());
        let keys = Arc::new(Mutex::new(Vec::new()));
        let sent = keys.clone();
        let answer = async move |headers: HeaderMap, Json(request): Json<Value>| {
            sent.lock()
                .unwrap()
                .extend(headers.get("authorization").map(|key| key.to_str().unwrap().replace("Bearer ", "")));
            let messages = request["messages"].as_array().unwrap();
            let said: Vec<&str> = messages.iter().filter_map(|message| message["content"].as_str()).collect();
            let prompt = said.last().copied().unwrap_or_default();
            log.lock().unwrap().push(prompt.to_owned());
            let mut words = prompt.split(' ');
            let (word, number) = (words.next().unwrap(), words.next().and_then(|n| n.parse().ok()).unwrap_or(0));
            let gap: u64 = words.next().and_then(|n| n.parse().ok()).filter(|_| word == "drip").unwrap_or(20);
            let (first, pause, rest) = match word {
                "hang" => ("so far".to_owned(), 1 << 30, vec![]),
                "slow" => ("so far".to_owned(), number, vec![", done".to_owned()]),
                "big" => (String::new(), 0, vec![Self::PIECE.repeat(1000); number as usize / 1000]),
                "drip" => (String::new(), 0, vec!["word ".to_owned(); (number / gap) as usize]),
                "call" => (String::new(), 0, vec![]),
                "recall" => (said.join("|"), 0, vec![]),
                _ => (prompt.to_owned(), 0, vec![]),
            };
            let chunk =
                |text: String| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": text}}]}));
            let call = json!({"index": 0, "function": {"name": prompt.split(' ').nth(1), "arguments": "{}"}});
            let delta = if word == "call" { json!({"tool_calls": [call]}) } else { json!({}) };
            let end = format!(
                "data: {}\n\ndata: [DONE]\n\n",
                json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]})
            );
            let end = (word != "cut").then_some(end);
            let status = if word == "refuse" { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK };
            let (guard, gap) = (weak.upgrade(), (word == "drip").then_some(Duration::from_millis(gap)));
            let later = stream::once(async move {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                drop(guard);
                stream::iter(rest.into_iter().map(chunk).chain(end)).then(move |piece| async move {
                    OptionFuture::from(gap.map(tokio::time::sleep)).await;
                    piece
                })
            });
            let body = stream::iter([chunk(first)]).chain(later.flatten()).map(Ok::<_, Infallible>);
            // A pooled connection would look like a leak to a test that counts descriptors.
            (status, [("content-type", "text/event-stream"), ("connection", "close")], Body::from_stream(body))
        };
        let app = Router::new().route("/chat/completions", post(answer));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { url, open, heard, keys, _server: AbortOnDropHandle::new(server) }
    }

    /// Ten bytes, with characters of every width.
    pub const PIECE: &str = "aé語🎭";

    /// A config whose default agent, `model`, uses this server, with `more` laid over it.
    pub fn config(&self, more: Value) -> Value {
        let provider =
            json!({"type": "openai", "baseUrl": self.url, "apiKey": "test", "models": ["m"], "maxRetries": 0});
        // With a price, no process spends half a second of a debug build on the table of them.
        let prices = json!({"local/m": {"inputPerMillion": 0, "outputPerMillion": 0}});
        let mut config = json!({"providers": {"local": provider}, "agents": {"model": {}}, "prices": prices});
        config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        config
    }

    /// Responses that have neither ended nor lost their connection.
    pub fn open(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }

    /// The key of every request so far.
    pub fn keys(&self) -> Vec<String> {
        self.keys.lock().unwrap().clone()
    }

    /// The prompt of every request so far.
    pub fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }
}
