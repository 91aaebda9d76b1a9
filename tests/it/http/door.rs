use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{Client, Response, Rig};
use crate::support::{soon, until};

#[tokio::test]
async fn every_route_checks_the_host_and_origin_and_all_with_data_need_a_token() {
    let rig = Rig::new(json!({"http": {"allowedHosts": ["board.test"]}})).await;
    let (client, stranger) = (&rig.client, Client::new(rig.client.address));
    let document = client.get("/api/openapi.json").await.ok().await;
    let mut private = ["POST /mcp", "GET /mcp", "GET /metrics", "GET /api/openapi.json"].map(String::from).to_vec();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let request = |method: &String| format!("{} {}", method.to_uppercase(), path.replace("{id}", "x"));
        private.extend(methods.as_object().unwrap().keys().map(request));
    }
    for request in &private {
        for outsider in
            [stranger.clone(), stranger.token("roo"), stranger.token(""), stranger.with("authorization", "Basic root")]
        {
            let response = outsider.send(request, "").await;
            assert!(response.header("www-authenticate").is_some(), "{request}");
            assert_eq!(response.refusal().await, "401 bad_token", "{request}");
        }
    }
    for request in private.iter().map(String::as_str).chain(["GET /", "GET /healthz", "GET /none"]) {
        assert_eq!(client.with("host", "other.test").send(request, "").await.refusal().await, "403 host_not_allowed");
        let foreign = client.with("origin", "http://other.test");
        assert_eq!(foreign.send(request, "").await.refusal().await, "403 origin_not_allowed");
    }
    assert_eq!(stranger.get("/healthz").await.text().await, "ok\n");
    assert_eq!(stranger.get("/").await.status, 200);
    let proxied = client.with("host", "board.test").with("origin", "https://board.test");
    assert_eq!(proxied.with("authorization", "bearer root").get("/api/health").await.status, 200);
}

#[tokio::test]
async fn a_named_token_sees_only_its_own_sessions_and_an_admin_sees_all() {
    let tokens = json!({"ada": {"token": "a"}, "bo": {"token": "b\n"}, "ops": {"token": "o", "admin": true}});
    let rig = Rig::new(json!({"http": {"tokens": tokens}})).await;
    let [ada, bo, ops] = ["a", "b", "o"].map(|token| rig.client.token(token));
    let session = ada.session("asker").await;
    let asked = ada.post(&format!("{session}/prompts"), json!({"prompt": "p"})).await.ok().await;

    let body = json!({"prompt": "p", "permissionId": asked["permission"]["permissionId"], "allow": true}).to_string();
    for route in ["GET ", "GET /events", "GET /events?after=1", "POST /prompts", "POST /cancel", "POST /permit"] {
        let request = route.replace(' ', &format!(" {session}"));
        assert_eq!(bo.send(&request, &body).await.refusal().await, "404 session_not_found", "{route}");
    }
    bo.send(&format!("DELETE {session}"), "").await.ok().await;
    let over_mcp = super::mcp::call(&bo, "sessions_status", json!({"sessionId": asked["sessionId"]})).await;
    assert_eq!(over_mcp["data"]["reason"], "session_not_found");
    assert_eq!(bo.post("/api/workers/w/restart", json!({})).await.refusal().await, "403 admin_only");

    for (client, sees) in [(&ada, 1), (&bo, 0), (&ops, 1)] {
        assert_eq!(client.get("/api/sessions").await.ok().await["sessions"].as_array().unwrap().len(), sees);
    }
    assert_eq!(ops.get(&session).await.ok().await["stopReason"], "permission");
}

#[cfg(unix)]
#[tokio::test]
async fn files_and_cwd_stay_inside_the_roots_after_links() {
    let folder = tempfile::tempdir().unwrap();
    let (root, outside) = (folder.path().join("root"), folder.path());
    std::fs::create_dir(&root).unwrap();
    std::fs::write(root.join("in.txt"), "in").unwrap();
    std::fs::write(outside.join("out.txt"), "out").unwrap();
    std::os::unix::fs::symlink(outside, root.join("link")).unwrap();
    let (rooted, rootless) = (Rig::new(json!({"roots": [root]})).await, Rig::new(json!({})).await);
    for (rig, field, path, status) in [
        (&rooted, "files", "in.txt", 200),
        (&rooted, "cwd", "", 200),
        (&rooted, "files", "../out.txt", 400),
        (&rooted, "files", "link/out.txt", 400),
        (&rooted, "cwd", "link", 400),
        (&rootless, "files", "in.txt", 400),
        (&rootless, "cwd", "", 400),
    ] {
        let value = if field == "files" { json!([root.join(path)]) } else { json!(root.join(path)) };
        let task = json!({"agentId": "echo", "prompt": "p", field: value});
        assert_eq!(rig.client.post("/api/tasks", task.clone()).await.status, status, "{field} {path}");
        assert_eq!(super::mcp::call(&rig.client, "tasks_delegate", task).await["success"], status == 200);
    }
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_whether_or_not_it_states_its_length() {
    let rig = Rig::new(json!({"http": {"maxBodyBytes": 64}})).await;
    for path in ["/api/tasks", "/mcp"] {
        let stated = rig.client.with("content-length", 1u64 << 40).send(&format!("POST {path}"), "").await;
        assert_eq!(stated.refusal().await, "413 too_large");
        let mut socket = TcpStream::connect(rig.client.address).await.unwrap();
        let head = "host: localhost\r\nauthorization: Bearer root\r\ntransfer-encoding: chunked";
        let request = format!("POST {path} HTTP/1.1\r\n{head}\r\n\r\n41\r\n{}\r\n", " ".repeat(65));
        socket.write_all(request.as_bytes()).await.unwrap();
        assert_eq!(Response::read(socket).await.refusal().await, "413 too_large");
    }
}

#[tokio::test]
async fn a_slow_client_is_let_go_but_a_slow_turn_is_not() {
    let rig = Rig::new(json!({"http": {"clientTimeoutMs": 1000}})).await;
    let waiting = rig.client.start("POST /api/tasks", r#"{"agentId":"held","prompt":"p"}"#).await;
    let mut half_a_head = TcpStream::connect(rig.client.address).await.unwrap();
    half_a_head.write_all(b"GET /healthz HTTP/1.1\r\nhos").await.unwrap();
    let half_a_body = rig.client.with("content-length", 9).send("POST /api/tasks", "{").await;
    assert_eq!(half_a_body.refusal().await, "408 slow_request");
    soon(half_a_head.read_to_end(&mut Vec::new())).await.unwrap();
    rig.release.add_permits(1);
    assert_eq!(Response::read(waiting).await.ok().await["text"], "begun ended");
}

#[tokio::test]
async fn a_connection_over_the_limit_is_told_to_try_again() {
    let rig = Rig::new(json!({"http": {"maxConnections": 1}})).await;
    let idle = TcpStream::connect(rig.client.address).await.unwrap();
    let refused = rig.client.get("/healthz").await;
    assert_eq!(refused.header("retry-after"), Some("1"));
    assert_eq!(refused.refusal().await, "429 overloaded");
    drop(idle);
    until(async || rig.client.get("/healthz").await.status == 200).await;
}
