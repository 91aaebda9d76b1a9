//! Specialists: named capabilities with typed input and output.
//!
//! Every runtime has the twelve that reason, which run on any agent. [`Integrations`] has the three that reach
//! outside, and a runtime made from a [`Config`] has those too. One of your own is a prompt or a function:
//!
//! ```
//! use callboard::{Runtime, specialists::Specialist};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> callboard::Result<()> {
//! let count = Specialist::function("count", |call| async move {
//!     Ok(json!({"words": call.input()["text"].as_str().unwrap_or_default().split_whitespace().count()}))
//! });
//! let count = count.with_input(json!({"properties": {"text": {"type": "string"}}, "required": ["text"]}));
//! let runtime = Runtime::builder().specialist(count).start().await?;
//!
//! assert_eq!(runtime.call_specialist("count", json!({"text": "break a leg"})).await?["words"], 3);
//! # Ok(())
//! # }
//! ```

mod act;
mod fetch;
mod github;
mod hacker_news;
mod mcp_call;
mod site;

use std::sync::Arc;

pub use callboard_actors::flow::{Call, Options, Specialist};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use crate::{Builder, Config};

/// What the specialists `fetch`, `act` and `mcp_call` may reach.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[must_use]
pub struct Integrations {
    /// For `fetch` and `act`.
    github: GitHubConfig,
    /// For `fetch`.
    hacker_news: HackerNewsConfig,
    /// The servers that a caller of `mcp_call` may name besides the configured ones.
    mcp_call: mcp_call::Allowed,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct GitHubConfig {
    /// The REST API. By default `https://api.github.com`.
    base_url: Option<String>,
    /// Needed to comment and to read a private repository. It also raises the rate limit.
    #[schemars(with = "Option<String>")]
    token: Option<SecretString>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct HackerNewsConfig {
    /// The API. By default `https://hacker-news.firebaseio.com/v0`.
    base_url: Option<String>,
}

impl std::fmt::Debug for Integrations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Integrations").finish_non_exhaustive()
    }
}

impl Integrations {
    /// Sets the address of GitHub's REST API, such as that of an Enterprise Server.
    pub fn with_github_url(mut self, url: impl Into<String>) -> Self {
        self.github.base_url = Some(url.into());
        self
    }

    /// Sets the token for GitHub.
    pub fn with_github_token(mut self, token: impl Into<String>) -> Self {
        self.github.token = Some(token.into().into());
        self
    }

    /// Sets the address of the Hacker News API.
    pub fn with_hacker_news_url(mut self, url: impl Into<String>) -> Self {
        self.hacker_news.base_url = Some(url.into());
        self
    }

    /// Lets a caller of `mcp_call` start a server whose command line begins with these words.
    pub fn allow_command(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.mcp_call.allow_commands.push(words.into_iter().map(Into::into).collect());
        self
    }

    /// Lets a caller of `mcp_call` reach a server at or below this URL.
    pub fn allow_url(mut self, url: impl Into<String>) -> Self {
        self.mcp_call.allow_urls.push(url.into());
        self
    }

    /// `fetch`, `act` and `mcp_call`, for [`Builder::specialists`]. Nothing is contacted until one is called.
    pub fn specialists(self) -> Vec<Specialist> {
        self.withholding(Vec::new())
    }

    /// A server that `mcp_call` starts does not inherit the variables in `withheld`.
    fn withholding(self, withheld: Vec<String>) -> Vec<Specialist> {
        let github = Arc::new(github::GitHub::new(self.github));
        let news = hacker_news::HackerNews::new(self.hacker_news);
        vec![
            fetch::specialist(github.clone(), news),
            act::specialist(github),
            mcp_call::specialist(self.mcp_call, withheld),
        ]
    }
}

/// Adds the three that reach outside, and those that are configured.
pub(crate) fn register(builder: Builder, config: &Config) -> Builder {
    let own = config.specialists.iter().map(|(name, definition)| definition.clone().named(name));
    builder.specialists(config.integrations.clone().withholding(config.secret_variables.clone())).specialists(own)
}
