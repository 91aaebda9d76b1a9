//! Spending, quotas and removal, as a token's holder meets them.

use callboard::{Price, Quota, Usage};

use super::*;

#[tokio::test]
async fn a_caller_sees_its_own_spending_meets_its_quota_and_removes_its_own_sessions() {
    let spender = agent_fn("spender", |turn| async move {
        turn.answered_by(None, Some("m"));
        turn.add_usage(Usage::new(2, 1));
        Ok("spent")
    });
    let runtime = Runtime::builder().agent(spender).price("m", Price::new(1e6, 0.0)).start().await.unwrap();
    let quota: Quota = serde_json::from_value(json!({"maxConcurrent": 1, "maxCostUsdPerDay": 3})).unwrap();
    assert!(serde_json::from_value::<Quota>(json!({"maxCostUsdPerDay": -1})).is_err());
    let server = Server::new(runtime).token("root", Caller::default()).token("bob", Caller::named("bob"));
    let (server, (listener, root)) = (server.token("ada", Caller::named("ada").with_quota(quota)), listen().await);
    let _serving = AbortOnDropHandle::new(tokio::spawn(server.serve(listener, std::future::pending())));
    let (ada, bob, task) = (root.token("ada"), root.token("bob"), || json!({"prompt": "go"}));

    let first = ada.post("/api/tasks", task()).await.ok().await;
    for client in [&ada, &bob] {
        client.post("/api/tasks", task()).await.ok().await;
    }
    let remove = format!("/api/sessions/{}/remove", first["sessionId"].as_str().unwrap());
    assert_eq!(bob.post(&remove, json!({})).await.refusal().await, "404 session_not_found");
    assert_eq!(ada.post(&remove, json!({})).await.ok().await["removed"], true);
    assert_eq!(ada.post(&remove, json!({})).await.refusal().await, "404 session_not_found");
    let refused = ada.post("/api/tasks", task()).await;
    assert_eq!(refused.header("retry-after"), None);
    assert_eq!(refused.refusal().await, "429 quota_exceeded");

    let row = |key, n: u32| json!({"key": key, "turns": n, "inputTokens": 2 * n, "outputTokens": n, "costUsd": f64::from(2 * n)});
    assert_eq!(bob.get("/api/usage").await.ok().await, json!({"rows": [row("spender", 1)]}));
    assert_eq!(
        root.get("/api/usage?by=caller&since=1h").await.ok().await["rows"],
        json!([row("ada", 2), row("bob", 1)])
    );
    for query in ["by=week", "since=7", "since=soon"] {
        assert_eq!(root.get(&format!("/api/usage?{query}")).await.refusal().await, "400 invalid_arguments");
    }
    assert_eq!(bob.metric(r#"cost_usd_total{agent="spender",model="m"}"#).await, Some(6.0));
    assert_eq!(root.metric(r#"refusals_total{reason="quota_exceeded"}"#).await, Some(1.0));
    let adas = r#"caller_cost_usd_total{caller="ada"}"#;
    assert_eq!((root.metric(adas).await, bob.metric(adas).await), (Some(4.0), None));
}
