//! `fetch`: issues, pull requests and stories, in one shape.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, Specialist, github::GitHub, hacker_news::HackerNews};
use crate::Result;

const DEFAULT_LIMIT: usize = 10;
const MAX_LIMIT: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    source: String,
    #[serde(default)]
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Params {
    pub repo: Option<String>,
    limit: Option<usize>,
    pub state: Option<String>,
    pub labels: Vec<String>,
    pub list: Option<String>,
}

impl Params {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_LIMIT)
    }
}

/// What a source does not say is null, so that a recipe can refer to every field.
#[derive(Serialize)]
pub(super) struct Item {
    pub id: String,
    pub source: &'static str,
    pub number: u64,
    pub title: String,
    pub body: String,
    pub url: String,
    pub author: Option<String>,
    pub labels: Vec<String>,
    pub created_at: Option<String>,
    pub comments: Option<u64>,
    pub score: Option<u64>,
}

pub(super) fn specialist(github: Arc<GitHub>, news: HackerNews) -> Specialist {
    let (news, text, count) = (Arc::new(news), json!({"type": "string"}), json!({"type": "integer"}));
    let params = json!({
        "repo": {"type": "string", "description": "owner/name, for GitHub."},
        "limit": {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "description": "10 by default."},
        "state": {"type": "string", "enum": ["open", "closed", "all"]},
        "labels": {"type": "array", "items": text},
        "list": {"type": "string", "enum": ["top", "new", "best", "ask", "show", "job"], "description": "For hn."},
    });
    let input = json!({
        "source": {"type": "string", "enum": ["github", "github_pr", "hn"]},
        "params": {"type": "object", "properties": params, "additionalProperties": false},
    });
    let item = json!({
        "id": text, "source": text, "number": count, "title": text, "body": text, "url": text, "author": {},
        "labels": {"type": "array", "items": text}, "created_at": {}, "comments": {}, "score": {},
    });
    Specialist::function("fetch", move |call| fetch(call, github.clone(), news.clone()))
        .repeatable()
        .with_description(
            "Read the newest issues or pull requests of a GitHub repository, or stories from Hacker News.",
        )
        .with_input(json!({"properties": input, "required": ["source"]}))
        .with_output(
            json!({"properties": {"items": {"type": "array", "items": {"type": "object", "properties": item}}}}),
        )
}

async fn fetch(call: Call, github: Arc<GitHub>, news: Arc<HackerNews>) -> Result<Value> {
    let Input { source, params } = call.parse()?;
    let items = match source.as_str() {
        "hn" => news.list(call.turn(), &params).await?,
        source => github.list(call.turn(), source == "github_pr", &params).await?,
    };
    Ok(json!({"items": items}))
}
