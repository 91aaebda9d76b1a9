//! The `integrations` section.

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

/// What the specialists `fetch`, `act` and `mcp_call` may reach.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[must_use]
pub struct Integrations {
    /// For `fetch` and `act`.
    pub(crate) github: GitHubConfig,
    /// For `fetch`.
    pub(crate) hacker_news: HackerNewsConfig,
    /// What `act` may do unasked.
    pub(crate) act: ActConfig,
    /// The servers that a caller of `mcp_call` may name besides the configured ones.
    pub(crate) mcp_call: McpCallConfig,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct GitHubConfig {
    /// The REST API. By default `https://api.github.com`.
    pub base_url: Option<String>,
    /// Needed to comment and to read a private repository. It also raises the rate limit.
    #[schemars(with = "Option<String>")]
    pub token: Option<SecretString>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct HackerNewsConfig {
    /// The API. By default `https://hacker-news.firebaseio.com/v0`.
    pub base_url: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct ActConfig {
    /// Names under `workflows`. In those recipes, and in those they call, a live `act` asks nobody. Their gates still wait.
    pub allow_workflows: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct McpCallConfig {
    /// Command lines, each as a list of words. A caller may add arguments at the end.
    pub allow_commands: Vec<Vec<String>>,
    /// URLs. A caller may add to the path.
    pub allow_urls: Vec<String>,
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

    /// Lets `act` make its changes unasked in the recipe that the runtime has under this name.
    pub fn allow_act_in(mut self, recipe: impl Into<String>) -> Self {
        self.act.allow_workflows.push(recipe.into());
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
}
