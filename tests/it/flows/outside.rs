//! `fetch`, `act` and `mcp_call`.

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};

use super::{Web, assert_has, serve, web::TOKEN, with};
use crate::support::{Server, example};

async fn fetch(server: &mut Server, source: &str, params: Value) -> Value {
    server.call("fetch", json!({"input": {"source": source, "params": params}})).await
}

/// Calls `act` live, and answers its question.
async fn live(server: &mut Server, target: &str, payload: Value, allow: bool) -> Value {
    let asked = server.call("act", json!({"input": {"target": target, "payload": payload, "mode": "live"}})).await;
    let permission = &asked["permission"]["permissionId"];
    assert!(permission.is_string(), "{asked}");
    server
        .call("sessions_permit", json!({"sessionId": asked["sessionId"], "permissionId": permission, "allow": allow}))
        .await
}

fn numbers(fetched: &Value) -> Vec<u64> {
    let items = fetched["items"].as_array().unwrap_or_else(|| panic!("{fetched}"));
    items.iter().map(|item| item["number"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn fetch_pages_through_each_source_and_gives_one_shape() {
    let web = Web::start().await;
    let home = web.home(json!({"limits": {"maxResultChars": null}}));
    let mut server = serve(&home).await;

    let issues = fetch(&mut server, "github", json!({"repo": "o/r", "limit": 100})).await;
    assert_eq!(numbers(&issues), (1..=250).rev().filter(|number| number % 3 != 0).take(100).collect::<Vec<_>>());
    let first = json!({
        "id": "o/r#250", "source": "github", "number": 250, "title": "Title 250", "body": "It crashes.",
        "url": "https://github.test/o/r/250", "author": "octocat", "labels": ["new"],
        "created_at": "2026-01-02T03:04:05Z", "comments": 2, "score": 5,
    });
    assert_eq!(issues["items"][0], first);
    let requests = std::mem::take(&mut web.log().requests);
    assert!(
        requests.len() == 2 && requests.iter().all(|line| line.ends_with(&format!("Bearer {TOKEN}"))),
        "{requests:?}"
    );

    let pulls = fetch(&mut server, "github_pr", json!({"repo": "o/r", "limit": 1000})).await;
    assert!(numbers(&pulls).len() == 83 && pulls["items"][0]["body"] == "");
    assert!(numbers(&fetch(&mut server, "github_pr", json!({"repo": "o/r", "labels": ["old"]})).await).is_empty());

    web.log().requests.clear();
    let stories = fetch(&mut server, "hn", json!({"limit": 3})).await;
    assert_eq!(numbers(&stories), [11, 14, 15]);
    assert!(stories["items"][0]["created_at"] == first["created_at"] && stories["items"][1]["body"] == "Ask away");
    assert_has(&stories["items"][1]["url"], &["item?id=14"]);
    assert!(web.log().requests.iter().all(|line| !line.contains(TOKEN)));
    for other in [&pulls, &stories] {
        assert!(other["items"][0].as_object().unwrap().keys().eq(first.as_object().unwrap().keys()));
    }
}

#[tokio::test]
async fn fetch_waits_out_a_short_limit_and_names_every_other_failure() {
    let (web, elsewhere) = (Web::start().await, Web::start().await);
    let home = web.home(json!({}));
    let mut server = serve(&home).await;
    web.log().upsets.extend([
        (StatusCode::MOVED_PERMANENTLY, [("location", "/gh/repos/o/r/issues")]).into_response(),
        (StatusCode::FORBIDDEN, [("retry-after", "0")]).into_response(),
        StatusCode::BAD_GATEWAY.into_response(),
    ]);
    assert_eq!(numbers(&fetch(&mut server, "github", json!({"repo": "o/renamed", "limit": 1})).await), [250]);

    let used_up = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "99999999999")];
    for (upset, reason) in [
        ((StatusCode::FORBIDDEN, used_up).into_response(), "rate_limited"),
        ((StatusCode::UNAUTHORIZED, Json(json!({"message": format!("Bad {TOKEN}")}))).into_response(), "unauthorized"),
        (StatusCode::NOT_FOUND.into_response(), "not_found"),
        ("<html>".into_response(), "bad_reply"),
        ((StatusCode::FOUND, [("location", &elsewhere.url)]).into_response(), "redirected"),
        (([("link", format!("<{}>; rel=\"next\"", elsewhere.url))], "[]").into_response(), "redirected"),
    ] {
        web.log().upsets.push_back(upset);
        let failed = fetch(&mut server, "github", json!({"repo": "o/r"})).await;
        assert!(failed["data"]["reason"] == reason && !failed.to_string().contains(TOKEN), "{failed}");
        assert_eq!(failed["data"]["retryable"], reason == "rate_limited");
    }
    assert!(elsewhere.log().requests.is_empty());
    assert_has(&fetch(&mut server, "github", json!({})).await["error"], &["params.repo is missing"]);
    assert_has(&fetch(&mut server, "github", json!({"repo": "o/r", "limt": 1})).await["error"], &["limt"]);
}

#[tokio::test]
async fn act_writes_only_when_live_allowed_and_inside_the_roots() {
    let web = Web::start().await;
    let home = web.home(json!({"roots": ["out"]}));
    let (out, note) = (home.path().join("out"), json!({"path": "new/note.txt", "content": "one"}));
    std::fs::create_dir(&out).unwrap();
    let mut server = serve(&home).await;

    let staged = server.call("act", json!({"input": {"target": "file", "payload": note}})).await;
    assert!(staged["status"] == "staged" && staged["result"]["payload"] == note, "{staged}");
    assert_eq!(live(&mut server, "file", note.clone(), false).await["status"], "denied");
    assert_eq!(out.read_dir().unwrap().count(), 0);
    assert_eq!(live(&mut server, "file", note.clone(), true).await["status"], "done");
    live(&mut server, "file", with(note, json!({"content": " two", "append": true})), true).await;
    assert_eq!(std::fs::read_to_string(out.join("new/note.txt")).unwrap(), "one two");

    let mut paths = vec![json!("../x"), json!(home.path().join("x")), json!("none/../../x"), json!("new")];
    #[cfg(unix)]
    for (link, to) in [("up", home.path().to_owned()), ("dangling", home.path().join("x"))] {
        std::os::unix::fs::symlink(to, out.join(link)).unwrap();
        paths.extend([json!(link), json!(format!("{link}/x"))]);
    }
    let write = |path| json!({"input": {"target": "file", "mode": "live", "payload": {"path": path, "content": ""}}});
    for path in paths {
        assert_has(&server.call("act", write(path)).await["error"], &["input.payload.path"]);
    }
    let rootless = web.home(json!({}));
    assert_has(&serve(&rootless).await.call("act", write(json!("x"))).await["error"], &["roots"]);
    assert!(!home.path().join("x").exists() && !rootless.path().join("x").exists());
}

#[tokio::test]
async fn act_comments_once_after_a_permission() {
    let web = Web::start().await;
    let home = web.home(json!({}));
    let (mut server, comment) = (serve(&home).await, json!({"repo": "o/r", "number": 4, "body": "Thanks"}));
    assert_eq!(
        server.call("act", json!({"input": {"target": "github", "payload": comment}})).await["status"],
        "staged"
    );
    live(&mut server, "github", comment.clone(), false).await;
    assert!(web.log().requests.is_empty());

    let done = live(&mut server, "github", comment.clone(), true).await;
    assert_eq!(done["result"], json!({"id": 77, "url": "https://github.test/o/r/4#77"}));
    web.log().upsets.push_back(StatusCode::BAD_GATEWAY.into_response());
    let unsure = live(&mut server, "github", comment, true).await;
    assert!(unsure["data"]["retryable"] == false && web.log().requests.len() == 2, "{unsure}");
    assert_eq!(web.log().comments, [json!({"body": "Thanks"})]);
}

#[tokio::test]
async fn mcp_call_reaches_a_configured_server_and_only_an_allowed_command() {
    let (web, program) = (Web::start().await, example("scripted-server"));
    let integrations = json!({"mcpCall": {"allowCommands": [[program, "--modern"]]}});
    let home = web.home(json!({"mcpServers": {"s": {"command": program}}, "integrations": integrations}));
    let mut client = serve(&home).await;
    let mut call = async |server: Value, tool: &str| {
        client.call("mcp_call", json!({"input": {"server": server, "tool": tool, "arguments": {"text": "hi"}}})).await
    };
    assert_eq!(call(json!("s"), "echo").await["result"], "hi");
    assert_eq!(call(json!("s"), "mail.send").await["structured"], json!({"text": "hi"}));
    assert_eq!(call(json!({"command": program, "args": ["--modern"]}), "echo").await["result"], "hi");
    for (server, tool, reason) in [
        (json!("s"), "fail", "tool_failed"),
        (json!("s"), "none", "tool_not_found"),
        (json!(program), "echo", "unknown_server"),
        (json!({"command": program, "args": ["--log", "started"]}), "echo", "not_allowed"),
        (json!({"command": program, "args": ["--modern"], "env": {"A": "b"}}), "echo", "invalid_arguments"),
        (json!({"url": web.url}), "echo", "not_allowed"),
        (json!(web.url), "echo", "not_allowed"),
    ] {
        assert_eq!(call(server, tool).await["data"]["reason"], reason);
    }
    assert!(!home.path().join("started").exists() && web.log().requests.is_empty());
}
