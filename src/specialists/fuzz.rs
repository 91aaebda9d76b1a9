//! What holds for any name of a repository.

use super::github::Repo;

/// One that is taken is two parts of an address, and can lead nowhere else.
pub(crate) fn repository(typed: &str) {
    let Ok(repo) = Repo::read("repo", typed) else { return };
    let url = reqwest::Url::parse(&format!("https://example.com/{repo}/issues")).expect("an address");
    assert_eq!((url.path(), url.path().matches('/').count()), (&*format!("/{repo}/issues"), 3));
}
