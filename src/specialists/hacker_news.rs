//! The Hacker News API: a list of ids, and then each story.

use std::pin::pin;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::{
    fetch::{Item, Params},
    site::Site,
};
use crate::{Result, Turn, config::integrations::HackerNewsConfig};

/// Stories asked for at once.
const PARALLEL: usize = 8;

pub(super) struct HackerNews(Site);

#[derive(Deserialize)]
struct Story {
    id: u64,
    title: Option<String>,
    text: Option<String>,
    url: Option<String>,
    by: Option<String>,
    time: Option<i64>,
    score: Option<u64>,
    descendants: Option<u64>,
    #[serde(default)]
    deleted: bool,
    #[serde(default)]
    dead: bool,
}

impl HackerNews {
    pub fn new(config: HackerNewsConfig) -> Self {
        Self(Site {
            name: "Hacker News",
            key: "integrations.hackerNews",
            base: config.base_url.unwrap_or_else(|| "https://hacker-news.firebaseio.com/v0".into()),
            token: None,
            takes_token: false,
            headers: &[],
            client: Default::default(),
        })
    }

    /// The first stories of a list, without those that were removed.
    pub async fn list(&self, turn: &Turn, params: &Params) -> Result<Vec<Item>> {
        let list = self.0.url(&[&format!("{}stories.json", params.list.as_deref().unwrap_or("top"))])?;
        let (ids, _): (Vec<u64>, _) = self.0.send(turn, list, None).await?;
        let story = |id: u64| async move {
            self.0.send::<Option<Story>>(turn, self.0.url(&["item", &format!("{id}.json")])?, None).await
        };
        let (mut stories, mut items) =
            (pin!(stream::iter(ids).map(story).buffered(PARALLEL.min(params.limit()))), Vec::new());
        while items.len() < params.limit()
            && let Some((story, _)) = stories.try_next().await?
        {
            items.extend(story.filter(|story| !story.deleted && !story.dead).map(Story::item));
        }
        Ok(items)
    }
}

impl Story {
    fn item(self) -> Item {
        let page = format!("https://news.ycombinator.com/item?id={}", self.id);
        Item {
            id: format!("hn#{}", self.id),
            source: "hn",
            number: self.id,
            title: self.title.unwrap_or_default(),
            body: self.text.unwrap_or_default(),
            url: self.url.filter(|url| !url.is_empty()).unwrap_or(page),
            author: self.by,
            labels: Vec::new(),
            created_at: self.time.and_then(|time| jiff::Timestamp::from_second(time).ok()).map(|time| time.to_string()),
            comments: self.descendants,
            score: self.score,
        }
    }
}
