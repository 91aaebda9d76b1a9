//! One loopback server that stands in for a model, for GitHub and for Hacker News, in their documented shapes.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::{Path, Query, Request, State},
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::with;
use crate::support::{Home, listen};

pub const TOKEN: &str = "a-token-for-the-mock";
/// Issues and pull requests in the repository `o/r`. Every third is a pull request.
const NUMBERS: u64 = 250;

#[derive(Default)]
pub struct Log {
    /// The model's prompts.
    pub prompts: Vec<String>,
    /// The other requests, as method, address and token.
    pub requests: Vec<String>,
    pub comments: Vec<Value>,
    /// Each issue that was labelled, with the request.
    pub labels: Vec<(u64, Value)>,
    /// Words that the model takes as it takes `STALL`, and as it takes `FILTERED`.
    pub stalls_on: Option<&'static str>,
    pub filters: Option<&'static str>,
    /// Replies that take the place of the next ones from GitHub or Hacker News.
    pub upsets: VecDeque<Response>,
}

type Shared = Arc<Mutex<Log>>;

pub struct Web {
    pub url: String,
    log: Shared,
    _server: AbortOnDropHandle<()>,
}

impl Web {
    pub async fn start() -> Self {
        let log = Shared::default();
        let app = Router::new()
            .route("/gh/repos/o/r/{kind}", get(list))
            .route("/gh/repos/o/r/issues/{number}/comments", post(comment))
            .route("/gh/repos/o/r/issues/{number}/labels", post(label))
            .route("/hn/topstories.json", get(Json(json!([11, 12, 13, 14, 15, 16]))))
            .route("/hn/item/{file}", get(story))
            .fallback(async || (StatusCode::NOT_FOUND, Json(json!({"message": "Not Found"}))))
            .layer(from_fn_with_state(log.clone(), note))
            .route("/chat/completions", post(model))
            .with_state(log.clone());
        let (url, _server) = listen(app).await;
        Self { url, log, _server }
    }

    /// A home that uses this server for everything, with `more` laid over its config.
    pub fn home(&self, more: Value) -> Home {
        let Self { url, .. } = self;
        let config = json!({
            "providers": {"openai": {"baseUrl": url, "apiKey": "test", "models": ["m", "n"], "maxRetries": 0}},
            "agents": {"model": {}},
            "integrations": {
                "github": {"baseUrl": format!("{url}/gh"), "token": TOKEN},
                "hackerNews": {"baseUrl": format!("{url}/hn/")},
            },
        });
        Home::new(with(config, more))
    }

    pub fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    /// How many of the model's prompts held `words`.
    pub fn asked(&self, words: &str) -> usize {
        self.log().prompts.iter().filter(|prompt| prompt.contains(words)).count()
    }
}

async fn note(State(log): State<Shared>, request: Request, next: Next) -> Response {
    let token = request.headers().get("authorization").map_or("", |token| token.to_str().unwrap());
    let line = format!("{} {} {token}", request.method(), request.uri());
    log.lock().unwrap().requests.push(line);
    let upset = log.lock().unwrap().upsets.pop_front();
    match upset {
        Some(upset) => upset,
        None => next.run(request).await,
    }
}

async fn list(Path(kind): Path<String>, Query(query): Query<HashMap<String, String>>, request: Request) -> Response {
    let number = |name: &str, default: usize| query.get(name).map_or(default, |text| text.parse().unwrap());
    let (page, size) = (number("page", 1), number("per_page", 30));
    let all: Vec<u64> = (1..=NUMBERS).rev().filter(|number| kind == "issues" || number % 3 == 0).collect();
    let item = |number: &u64| {
        let issue = json!({
            "id": number + 9000, "number": number, "title": format!("Title {number}"),
            "body": number.is_multiple_of(2).then_some("It crashes."), "html_url": format!("https://github.test/o/r/{number}"),
            "user": {"login": "octocat"}, "labels": [{"id": 1, "name": "new"}], "created_at": "2026-01-02T03:04:05Z",
        });
        match (&*kind, number % 3) {
            ("pulls", _) => issue,
            (_, 0) => with(issue, json!({"pull_request": {"url": "https://github.test/pull"}})),
            _ => with(issue, json!({"comments": 2, "reactions": {"total_count": 5}})),
        }
    };
    let items: Vec<Value> = all.iter().skip((page - 1) * size).take(size).map(item).collect();
    let host = request.headers()["host"].to_str().unwrap();
    let link = |page: usize, rel: &str| {
        format!("<http://{host}/gh/repos/o/r/{kind}?per_page={size}&page={page}>; rel=\"{rel}\"")
    };
    let links = [Some(link(1, "first")), (page * size < all.len()).then(|| link(page + 1, "next"))];
    ([("link", links.into_iter().flatten().collect::<Vec<_>>().join(", "))], Json(items)).into_response()
}

async fn comment(State(log): State<Shared>, Path(number): Path<u64>, Json(body): Json<Value>) -> Response {
    log.lock().unwrap().comments.push(body);
    (StatusCode::CREATED, Json(json!({"id": 77, "html_url": format!("https://github.test/o/r/{number}#77")})))
        .into_response()
}

async fn label(State(log): State<Shared>, Path(number): Path<u64>, Json(body): Json<Value>) -> Json<Value> {
    let all = body["labels"].as_array().unwrap().iter().map(|name| json!({"id": 1, "name": name})).collect();
    log.lock().unwrap().labels.push((number, body));
    Json(all)
}

async fn story(Path(file): Path<String>) -> Json<Value> {
    let id: u64 = file.trim_end_matches(".json").parse().unwrap();
    let story = json!({"id": id, "type": "story", "by": "someone", "time": 1_767_323_045, "title": format!("Story {id}"), "score": 9});
    Json(match id {
        11 => with(story, json!({"url": "https://story.test/", "descendants": 4})),
        12 => Value::Null,
        13 => json!({"id": id, "deleted": true}),
        _ => with(story, json!({"url": "", "text": "Ask away"})),
    })
}

/// It answers by the first word of the prompt. The first time that it sees a prompt with `STALL`, it never answers.
async fn model(State(log): State<Shared>, Json(request): Json<Value>) -> Response {
    let prompt = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned();
    let (stalls, is_filtered) = {
        let mut log = log.lock().unwrap();
        let stalls = prompt.contains(log.stalls_on.unwrap_or("STALL")) && !log.prompts.contains(&prompt);
        log.prompts.push(prompt.clone());
        (stalls, prompt.contains(log.filters.unwrap_or("FILTERED")))
    };
    if stalls {
        std::future::pending::<()>().await;
    }
    let input = |name: &str| Some(prompt.split_once(&format!("<{name}>\n"))?.1.split_once("\n</")?.0);
    let reply = match prompt.split(' ').next().unwrap() {
        "Summarize" => json!({"summary": format!("sum({})", input("text").unwrap())}),
        "Classify" => {
            json!({"reasoning": "r", "label": if prompt.contains("crashes") { "bug" } else { "question" }, "confidence": 0.9})
        }
        "Route" => json!({"reasoning": "r", "component": "core", "escalate": prompt.contains("\"bug\"")}),
        "Write" if input("job").is_some() => {
            json!({"name": "digest", "steps": [super::summarize("short", "payload.text")]})
        }
        "Write" => {
            json!({"post": input("feedback").map_or("rough".into(), |points| format!("{} fixed for {points}", input("prior_post").unwrap()))})
        }
        "Verify" if prompt.contains("fixed for") => json!({"issues": [], "verdict": "pass", "confidence": 1}),
        "Verify" => json!({"issues": ["tone"], "verdict": "fail", "confidence": 1}),
        _ => json!(format!("{} heard {prompt}", request["model"].as_str().unwrap())),
    };
    let choice = json!({"index": 0, "delta": {"content": reply.as_str().map_or_else(|| reply.to_string(), str::to_owned)}, "finish_reason": "stop"});
    let choice = if is_filtered { json!({"index": 0, "delta": {}, "finish_reason": "content_filter"}) } else { choice };
    let chunk = json!({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    ([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n")).into_response()
}
