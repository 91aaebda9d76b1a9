//! `notify`.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;

use super::*;

fn notifying(notify: Value) -> Home {
    Home::new(json!({"workers": {"w": scripted(&[], json!({"permissions": "ask"}))}, "notify": notify}))
}

/// The events that a command has added to the file `told`.
fn told(home: &Home) -> Vec<Value> {
    let lines = std::fs::read_to_string(home.path().join("told")).unwrap_or_default();
    lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[cfg(unix)]
#[tokio::test]
async fn each_event_of_a_job_is_told_once_among_several_servers_and_as_data() {
    let home = notifying(json!([{"command": ["sh", "-c", "cat >> told"]}]));
    let (mut server, others) = (home.serve().await, [home.serve().await, home.serve().await]);
    let asking = server.call("tasks_delegate", json!({"prompt": "$(touch ran) `touch ran`\nask edit"})).await;
    until(async || !told(&home).is_empty()).await;
    let event = &told(&home)[0];
    let expected = json!({"type": "permission", "sessionId": asking["sessionId"], "requestId": asking["requestId"], "agentId": "w",
        "title": "$(touch ran) `touch ran`", "permissionId": asking["permission"]["permissionId"], "request": "do edit"});
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&event[key], value, "{event}"));

    let denial = json!({"sessionId": asking["sessionId"], "permissionId": event["permissionId"], "allow": false});
    server.call("sessions_permit", denial).await;
    server.call("tasks_fanout", json!({"prompt": "hi", "targets": [{"agentId": "w"}, {"agentId": "echo"}]})).await;
    for server in others.into_iter().chain([server]) {
        server.finish().await;
    }
    printed(&home, &["run", "a command tells before it exits"]).await;
    until(async || printed(&home, &["sessions", "list"]).await.len() > 1 && told(&home).len() >= 4).await;
    let mut types: Vec<_> = told(&home).iter().map(|event| event["type"].to_string()).collect();
    types.sort();
    assert_eq!(types.join(" "), r#""failed" "finished" "finished" "permission""#);
    assert!(!home.path().join("ran").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn one_that_a_dead_process_was_sending_is_sent_by_the_next_with_the_same_id() {
    let home =
        notifying(json!([{"on": ["finished"], "command": ["sh", "-c", "cat >> told; test -e awake || sleep 600"]}]));
    let mut server = home.serve().await;
    assert_eq!(delegate(&mut server, "no turn waits for it").await, "no turn waits for it");
    until(async || told(&home).len() == 1).await;
    kill(server.child.id().unwrap());
    server.finish().await;

    std::fs::write(home.path().join("awake"), "").unwrap();
    let _next = home.serve().await;
    until(async || told(&home).len() == 2).await;
    assert_eq!(told(&home)[0], told(&home)[1]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_webhook_is_signed_and_retried_and_its_failure_shows_in_health_without_its_path() {
    let (posts, is_up) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(false)));
    let (seen, up) = (posts.clone(), is_up.clone());
    let receive = async move |headers: HeaderMap, body: String| {
        seen.lock().unwrap().push((headers, body));
        if *up.lock().unwrap() { StatusCode::NO_CONTENT } else { StatusCode::BAD_GATEWAY }
    };
    let (base, _hook) = listen(Router::new().route("/hush-hush", post(receive))).await;
    let url = format!("{base}/hush-hush");

    let secret = format!("whsec_{}", BASE64_STANDARD.encode("a key of twenty-four bytes"));
    let home = notifying(json!([{"url": url, "secret": secret}, {"command": ["sh", "-c", "cat >> told"]}]));
    let mut server = home.serve().await;
    delegate(&mut server, "hi").await;
    let mut health = Value::Null;
    until(async || {
        health = server.call("bridge_health", json!({})).await;
        health["notify"][0]["state"] == "unavailable"
    })
    .await;
    *is_up.lock().unwrap() = true;
    assert_has(&health["notify"][0]["lastError"], &["502"]);
    assert!(health["healthy"] == true && !health.to_string().contains("hush"), "{health}");
    until(async || server.call("bridge_health", json!({})).await["notify"][0]["state"] == "ready").await;

    until(async || !told(&home).is_empty()).await;
    let key = hmac::Key::new(hmac::HMAC_SHA256, b"a key of twenty-four bytes");
    for (headers, body) in posts.lock().unwrap().iter() {
        let [id, at, signature] =
            ["id", "timestamp", "signature"].map(|name| headers[&format!("webhook-{name}")].to_str().unwrap());
        let signature = BASE64_STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
        hmac::verify(&key, format!("{id}.{at}.{body}").as_bytes(), &signature).unwrap();
        assert_eq!((vec![body.parse::<Value>().unwrap()], &json!(id)), (told(&home), &told(&home)[0]["id"]));
    }
}

#[tokio::test]
async fn a_wrong_entry_is_named() {
    for (entry, words) in [
        (json!({}), "notify[0] needs either"),
        (json!({"command": []}), "notify[0].command"),
        (json!({"url": "example.com"}), "notify[0].url"),
        (json!({"url": "http://localhost", "secret": "not base64!"}), "openssl rand"),
        (json!({"command": ["true"], "on": []}), "notify[0].on"),
    ] {
        let config: Config = json!({"store": "memory", "notify": [entry]}).to_string().parse().unwrap();
        assert_has(config.builder().await.err().unwrap(), &[words]);
    }
}
