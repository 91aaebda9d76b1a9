//! Logging in, against a mock that is both the MCP server and its authorization server.

use std::{
    collections::HashMap,
    process::Stdio,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::*;
use crate::support::Home;

type Shared = Arc<Mutex<Mock>>;

#[derive(Default)]
struct Mock {
    base: String,
    /// Only the latest access token and refresh token are good, and each has this number.
    issued: usize,
    is_revoked: bool,
    may_write: bool,
    grants: Vec<String>,
}

/// Speaks 2026-07-28 in plain JSON. Its tool `region` wants a header, beside one that has no schema.
async fn mcp(State(mock): State<Shared>, headers: HeaderMap, Json(message): Json<Value>) -> Response {
    let mock = mock.lock().unwrap();
    let challenge =
        |rest: &str| [("www-authenticate", format!("Bearer resource_metadata=\"{}/resource\", {rest}", mock.base))];
    if mock.is_revoked
        || headers.get("authorization").is_none_or(|it| *it != format!("Bearer secret-access-{}", mock.issued))
    {
        return (StatusCode::UNAUTHORIZED, challenge("scope=\"read\"")).into_response();
    }
    let region = json!({"type": "object", "properties": {"at": {"type": "string", "x-mcp-header": "At"}}});
    let mut result = match (message["method"].as_str().unwrap(), message["params"]["name"].as_str()) {
        ("server/discover", _) => {
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {}, "ttlMs": 0, "cacheScope": "private"})
        }
        ("tools/list", _) => json!({"tools": [{"name": "write"}, {"name": "region", "inputSchema": region}]}),
        (_, Some("write")) if !mock.may_write => {
            return (StatusCode::FORBIDDEN, challenge("error=\"insufficient_scope\", scope=\"write\"")).into_response();
        }
        _ => {
            json!({"content": [{"type": "text", "text": headers.get("mcp-param-at").map_or("done", |at| at.to_str().unwrap())}]})
        }
    };
    result["resultType"] = "complete".into();
    Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})).into_response()
}

async fn token(State(mock): State<Shared>, body: String) -> Response {
    let (mut mock, form) = (mock.lock().unwrap(), parameters(&format!("http://form/?{body}")));
    mock.grants.push(form["grant_type"].clone());
    match form.get("refresh_token") {
        Some(token) if *token != format!("secret-refresh-{}", mock.issued) => {
            return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
        }
        Some(_) => {}
        None => mock.may_write = form["code"].contains("write") && form.contains_key("code_verifier"),
    }
    (mock.issued, mock.is_revoked) = (mock.issued + 1, false);
    let [access, refresh] = ["access", "refresh"].map(|kind| format!("secret-{kind}-{}", mock.issued));
    Json(json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600}))
        .into_response()
}

fn parameters(url: &str) -> HashMap<String, String> {
    Url::parse(url).unwrap().query_pairs().into_owned().collect()
}

async fn start() -> (Home, Shared, impl Sized) {
    let mock = Shared::default();
    let resource = async |State(mock): State<Shared>| {
        let base = &mock.lock().unwrap().base;
        Json(json!({"resource": format!("{base}/mcp"), "authorization_servers": [base]}))
    };
    let issuer = async |State(mock): State<Shared>| {
        let base = &mock.lock().unwrap().base;
        let [login, token, register] = ["login", "token", "register"].map(|path| format!("{base}/{path}"));
        Json(
            json!({"issuer": base, "authorization_endpoint": login, "token_endpoint": token, "registration_endpoint": register}),
        )
    };
    let router = Router::new()
        .route("/mcp", post(mcp))
        .route("/resource", get(resource))
        .route("/.well-known/oauth-authorization-server", get(issuer))
        .route("/register", post(Json(json!({"client_id": "registered", "redirect_uris": []}))))
        .route("/token", post(token));
    let (base, serving) = listen(router.with_state(mock.clone())).await;
    let home = Home::new(
        json!({"mcpServers": {"s": {"url": format!("{base}/mcp")}, "local": {"command": "x", "disabled": true}}}),
    );
    mock.lock().unwrap().base = base;
    (home, mock, serving)
}

/// Runs `login`, where `answer` has the authorization request and gives the query to come back with. The address is
/// pasted, or else visited. Gives the exit status and the rest of stderr.
async fn log_in(home: &Home, is_pasted: bool, answer: impl Fn(&HashMap<String, String>) -> String) -> (i32, String) {
    let mut command = home.command(&["login", "s"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stderr, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !line.starts_with("  http") {
        let before = std::mem::take(&mut line);
        assert!(soon(stderr.read_line(&mut line)).await.unwrap() > 0, "{before}");
    }
    let asked = parameters(line.trim());
    assert_eq!((&*asked["code_challenge_method"], &*asked["client_id"]), ("S256", "registered"));
    let back = Url::parse(&format!("{}?{}", asked["redirect_uri"], answer(&asked))).unwrap();
    if is_pasted {
        child.stdin.take().unwrap().write_all(format!("\n{back}\n").as_bytes()).await.unwrap();
    } else {
        let connect = || tokio::net::TcpStream::connect(("127.0.0.1", back.port().unwrap()));
        let _silent = connect().await.unwrap();
        for (query, status) in [("code=x&state=another", "404"), (back.query().unwrap(), "200")] {
            let (mut browser, mut page) = (connect().await.unwrap(), String::new());
            browser.write_all(format!("GET /callback?{query} HTTP/1.1\r\nhost: x\r\n\r\n").as_bytes()).await.unwrap();
            soon(browser.read_to_string(&mut page)).await.unwrap();
            assert!(page.starts_with(&format!("HTTP/1.1 {status}")), "{page}");
        }
    }
    soon(stderr.read_to_string(&mut line)).await.unwrap();
    (soon(child.wait()).await.unwrap().code().unwrap(), line)
}

/// The code is the scopes that were asked for.
fn consent(asked: &HashMap<String, String>) -> String {
    format!("code={}&state={}", asked["scope"], asked["state"])
}

async fn call(home: &Home, tool: &str) -> String {
    let (_, output, errors) = finish(&mut home.command(&["call", tool, r#"{"at": "north"}"#])).await;
    assert!(!errors.contains("secret-"), "{errors}");
    output + &errors
}

#[tokio::test]
async fn a_login_through_the_browser_or_by_pasting_lasts_until_the_logout() {
    for is_pasted in [false, true] {
        let (home, _mock, _serving) = start().await;
        assert!(call(&home, "region").await.contains("run `callboard login s`"));
        assert_eq!(log_in(&home, is_pasted, consent).await.0, 0);
        assert_eq!(call(&home, "region").await, "north\n");
        #[cfg(unix)]
        for file in home.path().join("state/logins").read_dir().unwrap() {
            let mode = std::os::unix::fs::MetadataExt::mode(&file.unwrap().metadata().unwrap());
            assert_eq!(mode & 0o777, 0o600);
        }
        assert_eq!(finish(&mut home.command(&["logout", "s"])).await.1, "Logged out of s.\n");
        assert!(call(&home, "region").await.contains("HTTP 401"));
    }
}

#[tokio::test]
async fn processes_share_one_renewal_and_a_rejected_one_asks_for_a_login() {
    let (home, mock, _serving) = start().await;
    log_in(&home, true, consent).await;
    mock.lock().unwrap().is_revoked = true;
    assert_eq!(futures::future::join_all((0..3).map(|_| call(&home, "region"))).await, ["north\n"; 3]);
    assert_eq!(mock.lock().unwrap().grants, ["authorization_code", "refresh_token"]);

    mock.lock().unwrap().issued += 1;
    for _ in 0..2 {
        assert!(call(&home, "region").await.contains("run `callboard login s`"));
    }
    assert_eq!(mock.lock().unwrap().grants.len(), 3);
}

#[tokio::test]
async fn a_token_near_its_end_is_renewed_before_it_is_refused() {
    let (home, mock, _serving) = start().await;
    log_in(&home, true, consent).await;
    let mut files = home.path().join("state/logins").read_dir().unwrap().map(|file| file.unwrap().path());
    let file = files.find(|path| path.extension().unwrap() == "json").unwrap();
    let mut saved: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    saved["receivedAt"] = (saved["receivedAt"].as_u64().unwrap() - 3_590_000).into();
    std::fs::write(file, saved.to_string()).unwrap();
    assert_eq!(call(&home, "region").await, "north\n");
    assert_eq!(mock.lock().unwrap().issued, 2);
}

#[tokio::test]
async fn the_next_login_asks_for_the_scope_that_a_call_lacked() {
    let (home, _mock, _serving) = start().await;
    log_in(&home, true, consent).await;
    assert!(call(&home, "write").await.contains("it wants the scope write); run `callboard login s`"));
    let both = |asked: &HashMap<_, String>| Some(consent(asked)).filter(|_| asked["scope"] == "read write").unwrap();
    log_in(&home, true, both).await;
    assert_eq!(call(&home, "write").await, "done\n");
}

#[tokio::test]
async fn a_refused_or_foreign_answer_saves_nothing() {
    let (home, mock, _serving) = start().await;
    let (code, errors) = log_in(&home, false, |asked| format!("error=access_denied&state={}", asked["state"])).await;
    assert!(code == 1 && errors.contains("answered access_denied"), "{errors}");
    let (code, errors) = log_in(&home, true, |_| "code=read&state=another".into()).await;
    assert!(code == 1 && errors.contains("not the whole address"), "{errors}");
    assert_eq!(mock.lock().unwrap().issued, 0);
    assert!(finish(&mut home.command(&["login", "local"])).await.2.contains("those with a url are: s"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_headers_helper_is_run_again_when_its_headers_are_refused() {
    let (home, mock, _serving) = start().await;
    let helper = r#"printf '{"Authorization": "Bearer secret-access-%s"}' $(cat runs | wc -l); echo >> runs"#;
    let server = McpServer::http("s", format!("{}/mcp", mock.lock().unwrap().base)).cwd(home.path());
    std::fs::write(home.path().join("runs"), "").unwrap();
    let runtime = host([server.clone().headers_helper(helper)]).await;
    for issued in [0, 0, 1] {
        mock.lock().unwrap().issued = issued;
        assert_eq!(super::call(&runtime, "region", "").await.unwrap(), "done");
    }
    let error =
        soon(host([server.headers_helper("echo not signed in >&2")]).await.server_tools("s")).await.unwrap_err();
    assert!(error.reason() == "unauthorized" && error.message().contains("not signed in"), "{error}");
}
