//! The dashboard: one page, with its style and scripts inside it, so that it works under any path.
//!
//! The page holds no data and needs no token. Its scripts call the web API.

use axum::{
    http::header,
    response::{Html, IntoResponse},
};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("style.css");
const SCRIPTS: [&str; 5] = [
    include_str!("dom.js"),
    include_str!("client.js"),
    include_str!("tree.js"),
    include_str!("transcript.js"),
    include_str!("main.js"),
];

pub(super) async fn page() -> impl IntoResponse {
    let nonce = uuid::Uuid::new_v4().simple();
    // With Trusted Types required and no policy allowed, the browser itself refuses to parse a string as markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let assets = format!(
        "<style nonce=\"{nonce}\">{STYLE}</style><script type=\"module\" nonce=\"{nonce}\">{}</script>",
        SCRIPTS.concat()
    );
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(PAGE.replacen("<!-- assets -->", &assets, 1)))
}
