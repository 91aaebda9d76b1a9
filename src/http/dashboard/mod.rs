//! The dashboard: one page and the modules that it imports, all inside the binary.
//!
//! They hold no data and need no token. The modules call the web API.

use std::sync::Arc;

use axum::{
    Router,
    http::header,
    response::{Html, IntoResponse},
    routing::get,
};

use super::App;

macro_rules! scripts {
    ($($name:literal)*) => {
        &[$((concat!("/dashboard/", $name, ".js"), include_str!(concat!("scripts/", $name, ".js")))),*]
    };
}

const PAGE: &str = include_str!("page.html");
const STYLE: &str = concat!(
    include_str!("styles/base.css"),
    include_str!("styles/shell.css"),
    include_str!("styles/job.css"),
    include_str!("styles/text.css"),
);
/// Each module's path and source.
const SCRIPTS: &[(&str, &str)] = scripts![
    "account" "attention" "candidates" "changes" "client" "composer" "diff" "dom" "form" "graph" "inbox" "job" "jobs"
    "keys" "main" "markdown" "notices" "receipt" "request" "rows" "run" "spending" "start" "system" "transcript" "turn"
    "words"
];
/// Only the browser knows what path a host or a proxy has put the page under. What this imports inherits its nonce.
const START: &str = r"import(`${location.origin}${location.pathname.replace(/\/$/, '')}/dashboard/main.js`)";

pub(super) fn routes() -> Router<Arc<App>> {
    SCRIPTS.iter().fold(Router::new().route("/", get(page)), |router, (path, source)| {
        router.route(path, get(([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], *source)))
    })
}

async fn page() -> impl IntoResponse {
    let nonce = uuid::Uuid::new_v4().simple();
    // With Trusted Types required and no policy allowed, the browser itself refuses to parse a string as markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let assets =
        format!("<style nonce=\"{nonce}\">{STYLE}</style><script type=\"module\" nonce=\"{nonce}\">{START}</script>");
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(PAGE.replacen("<!-- assets -->", &assets, 1)))
}
