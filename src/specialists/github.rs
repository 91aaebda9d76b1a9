//! GitHub's REST API: lists of issues and pull requests, comments and labels.

use callboard_actors::headline;
use reqwest::{Url, header::HeaderMap};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    fetch::{Item, Params},
    site::Site,
};
use crate::{Error, Result, Turn, config::integrations::GitHubConfig, wire::http::header};

const PAGE_ITEMS: usize = 100;
/// The list of issues has pull requests too, so a page may add nothing.
const MAX_PAGES: usize = 30;

pub(super) struct GitHub(Site);

/// `owner/name`, checked.
#[derive(Debug, PartialEq)]
pub(super) struct Repo(String, String);

#[derive(Deserialize)]
struct Issue {
    number: u64,
    title: String,
    body: Option<String>,
    html_url: String,
    user: Option<Value>,
    #[serde(default)]
    labels: Vec<Value>,
    created_at: Option<String>,
    comments: Option<u64>,
    reactions: Option<Value>,
    pull_request: Option<Value>,
}

impl Repo {
    /// Reads `owner/name`, or the address of its page or its clone. An error names `field`.
    pub fn read(field: &str, typed: &str) -> Result<Self> {
        let path = typed
            .trim()
            .trim_start_matches("https://")
            .trim_start_matches("github.com/")
            .trim_start_matches("git@github.com:");
        let path = path.trim_end_matches('/').trim_end_matches(".git");
        let is_name = |name: &str| {
            !matches!(name, "" | "." | "..")
                && name.chars().all(|char| char.is_ascii_alphanumeric() || "-_.".contains(char))
        };
        match path.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(Self(owner.to_owned(), name.to_owned())),
            _ => Err(Error::invalid(format!(
                "{field}: {:?} is not a repository; write it as owner/name",
                headline(typed, 100)
            ))),
        }
    }
}

impl std::fmt::Display for Repo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.0, self.1)
    }
}

impl GitHub {
    pub fn new(config: GitHubConfig) -> Self {
        let token = config.token.as_ref().map(|token| token.expose_secret().trim()).filter(|token| !token.is_empty());
        Self(Site {
            name: "GitHub",
            key: "integrations.github",
            base: config.base_url.unwrap_or_else(|| "https://api.github.com".into()),
            token: token.map(Into::into),
            takes_token: true,
            headers: &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")],
            client: Default::default(),
        })
    }

    /// The newest issues, or with `pulls` the newest pull requests.
    pub async fn list(&self, turn: &Turn, pulls: bool, params: &Params) -> Result<Vec<Item>> {
        let typed = params
            .repo
            .as_deref()
            .ok_or_else(|| Error::invalid("input.params.repo is missing; write it as owner/name"))?;
        let repo = Repo::read("input.params.repo", typed)?;
        let mut url = self.0.url(&["repos", &repo.0, &repo.1, if pulls { "pulls" } else { "issues" }])?;
        url.query_pairs_mut()
            .append_pair("state", params.state.as_deref().unwrap_or("open"))
            .append_pair("per_page", &PAGE_ITEMS.to_string());
        if !pulls && !params.labels.is_empty() {
            url.query_pairs_mut().append_pair("labels", &params.labels.join(","));
        }
        let mut items: Vec<Item> = Vec::new();
        for _ in 0..MAX_PAGES {
            let (page, headers): (Vec<Issue>, _) = self.0.send(turn, url.clone(), None).await?;
            for item in
                page.into_iter().filter(|issue| issue.pull_request.is_none()).map(|issue| issue.item(&repo, pulls))
            {
                // The list of pull requests has no filter for labels.
                let labelled = params
                    .labels
                    .iter()
                    .all(|wanted| item.labels.iter().any(|has| has.to_lowercase() == wanted.to_lowercase()));
                // One that is opened meanwhile pushes another on to the next page.
                if labelled && items.len() < params.limit() && items.iter().all(|known| known.number != item.number) {
                    items.push(item);
                }
            }
            match next_page(&url, &headers).filter(|_| items.len() < params.limit()) {
                Some(next) => url = next,
                None => return Ok(items),
            }
        }
        turn.warn(format!("fetch stopped after {MAX_PAGES} pages of {repo}, with {} items", items.len()));
        Ok(items)
    }

    /// Fails unless a change could be made, so that nobody is asked to allow one in vain.
    pub fn check_token(&self) -> Result<()> {
        let missing = || Error::config("a change on GitHub needs a token; set integrations.github.token");
        self.0.token.as_ref().map(drop).ok_or_else(missing)
    }

    /// Comments on an issue or a pull request, and gives the comment's `id` and `url`.
    pub async fn comment(&self, turn: &Turn, repo: &Repo, number: u64, body: &str) -> Result<Value> {
        let url = self.0.url(&["repos", &repo.0, &repo.1, "issues", &number.to_string(), "comments"])?;
        let (comment, _): (Value, _) = self.0.send(turn, url, Some(&json!({"body": body}))).await?;
        Ok(json!({"id": comment["id"], "url": comment["html_url"]}))
    }

    /// Adds labels to an issue or a pull request, and gives all the `labels` that it then has.
    pub async fn label(&self, turn: &Turn, repo: &Repo, number: u64, labels: &[String]) -> Result<Value> {
        let url = self.0.url(&["repos", &repo.0, &repo.1, "issues", &number.to_string(), "labels"])?;
        let (all, _): (Vec<Value>, _) = self.0.send(turn, url, Some(&json!({"labels": labels}))).await?;
        Ok(json!({"labels": all.iter().map(|label| &label["name"]).collect::<Vec<_>>()}))
    }
}

impl Issue {
    fn item(self, repo: &Repo, pull: bool) -> Item {
        let label = |label: &Value| label["name"].as_str().or(label.as_str()).map(str::to_owned);
        Item {
            id: format!("{repo}#{}", self.number),
            source: if pull { "github_pr" } else { "github" },
            number: self.number,
            title: self.title,
            body: self.body.unwrap_or_default(),
            url: self.html_url,
            author: self.user.and_then(|user| user["login"].as_str().map(str::to_owned)),
            labels: self.labels.iter().filter_map(label).collect(),
            created_at: self.created_at,
            comments: self.comments,
            score: self.reactions.and_then(|reactions| reactions["total_count"].as_u64()),
        }
    }
}

/// The `rel="next"` of a `Link` header. An address may hold commas, so the links are told apart by their brackets.
fn next_page(current: &Url, headers: &HeaderMap) -> Option<Url> {
    let mut links = header(headers, "link")?.split('<').filter_map(|link| link.split_once('>'));
    current.join(links.find(|(_, about)| about.contains("rel=\"next\""))?.0).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_read_as_people_paste_it() {
        for typed in ["o/r.js", " https://github.com/o/r.js/ ", "github.com/o/r.js", "git@github.com:o/r.js.git"] {
            assert_eq!(Repo::read("repo", typed).unwrap().to_string(), "o/r.js");
        }
        for typed in ["", "o", "o/..", "o/r/issues", "o/r?state=all", "o /r"] {
            assert!(Repo::read("repo", typed).is_err(), "{typed}");
        }
    }
}
