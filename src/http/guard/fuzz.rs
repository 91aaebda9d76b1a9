//! What holds for any `Host` and `Origin` that a browser may send.

use axum::http::{HeaderMap, HeaderValue, Uri, header};
use reqwest::Url;

use super::{Door, Holders};

/// `text` is a host, and on a second line perhaps an origin.
pub(crate) fn site(text: &str) {
    let door = Door { holders: Holders::default(), hosts: vec!["example.com".into()], origins: Vec::new() };
    let admits = |values: &[&str]| {
        let values = values.iter().map_while(|value| HeaderValue::from_str(value).ok());
        let headers: HeaderMap = [header::HOST, header::ORIGIN].into_iter().zip(values).collect();
        door.check_site(&Uri::default(), &headers).is_ok()
    };
    let typed: Vec<_> = text.lines().take(2).collect();
    admits(&typed);

    // A browser sends both as the standard for URLs writes them.
    let Some(Ok(server)) = typed.first().map(|host| Url::parse(&format!("http://{host}"))) else { return };
    let host = server.origin().ascii_serialization().replacen("http://", "", 1);
    let is_ours = server.domain().is_none_or(|name| ["localhost", "example.com"].contains(&name));
    assert_eq!(admits(&[&host]), is_ours, "{host}");
    if let Some(Ok(page)) = typed.get(1).map(|origin| Url::parse(origin)) {
        let origin = page.origin().ascii_serialization();
        assert!(
            page.host() == server.host() || !admits(&[&host, &origin]) || page.scheme() == "blob",
            "{origin} at {host}"
        );
    }
}
