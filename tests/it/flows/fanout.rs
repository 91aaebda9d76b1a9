//! `tasks_fanout`, and budgets across it.

use serde_json::{Value, json};

use super::{Web, assert_has};
use crate::support::{example, until};

fn model(name: &str) -> Value {
    json!({"agentId": "model", "runtimeParams": {"model": name}})
}

#[tokio::test]
async fn models_and_workers_answer_on_one_admission_and_a_failure_loses_nothing() {
    let web = Web::start().await;
    let home = web.home(
        json!({"workers": {"w": {"command": example("scripted-worker")}}, "limits": {"maxConcurrentRequests": 1}}),
    );
    let mut server = home.serve().await;
    let targets = json!([model("n"), {"agentId": "nobody"}, {"agentId": "w"}, model("m")]);

    let turn = server.call("tasks_fanout", json!({"prompt": "hello", "targets": targets})).await;
    let texts: Vec<_> = turn["results"].as_array().unwrap().iter().map(|result| result["text"].as_str()).collect();
    assert_eq!(texts, [Some("n heard hello"), None, Some("hello"), Some("m heard hello")]);
    assert!(turn["success"] == true && turn["results"][1]["data"]["reason"] == "agent_not_found", "{turn}");
    assert_has(&turn["text"], &["## 1. model (n)", "## 3. w"]);

    let judged =
        server.call("tasks_fanout", json!({"prompt": "hello", "targets": targets, "judgeAgentId": "model"})).await;
    assert_has(&judged["text"], &["m heard Several agents", "n heard hello", "m heard hello"]);
    assert_eq!(judged["results"].as_array().unwrap().len(), 4);

    let none = server.call("tasks_fanout", json!({"prompt": "hello", "targets": [{"agentId": "nobody"}]})).await;
    assert_eq!(none["data"]["reason"], "all_targets_failed");
}

#[tokio::test]
async fn a_stalled_target_holds_up_no_other_and_a_cancel_keeps_their_answers() {
    let web = Web::start().await;
    let home = web.home(json!({}));
    let mut server = home.serve().await;
    let targets = json!([model("m"), {"agentId": "echo"}]);
    let id =
        server.call("tasks_fanout", json!({"prompt": "STALL", "targets": targets, "waitMs": 0})).await["sessionId"]
            .take();
    let session = json!({"sessionId": id});
    until(async || server.call("sessions_status", session.clone()).await["activity"] == "waiting for 1 of 2 answers")
        .await;
    server.call("sessions_cancel", session.clone()).await;
    let turn = server.call("sessions_status", json!({"sessionId": id, "waitMs": 20_000})).await;
    assert!(
        turn["stopReason"] == "cancelled"
            && turn["results"][1]["text"] == "STALL"
            && turn["results"][0]["success"] == false,
        "{turn}"
    );
}

#[tokio::test]
async fn a_budget_of_tokens_or_cost_stops_a_fan_out_before_its_judge() {
    let web = Web::start().await;
    let home = web.home(json!({"prices": {"m": {"inputPerMillion": 100_000, "outputPerMillion": 0}}}));
    let mut server = home.serve().await;
    for budget in [json!({"maxTokens": 20}), json!({"maxCostUsd": 1.5})] {
        let call =
            json!({"prompt": "hi", "targets": [model("m"), model("m")], "judgeAgentId": "model", "budget": budget});
        let turn = server.call("tasks_fanout", call).await;
        assert!(
            turn["stopReason"] == "budget" && turn["costUsd"] == 2.0 && turn["usage"]["inputTokens"] == 20,
            "{turn}"
        );
        assert!(turn.get("warnings").is_none(), "{turn}");
    }
    assert_eq!(web.asked("Several agents"), 0);
}

#[tokio::test]
async fn it_takes_any_file_that_a_task_takes() {
    let folder = tempfile::tempdir().unwrap();
    let pdf = folder.path().join("big.pdf");
    std::fs::write(&pdf, [&b"%PDF-1.7\n"[..], &vec![b' '; 16 << 20]].concat()).unwrap();
    let counter = callboard::agent_fn("count", |turn| async move { Ok(turn.attachments().len().to_string()) });
    let runtime = callboard::Runtime::builder().agent(counter).start().await.unwrap();
    let prompt = callboard::Prompt::new("read").with_file(&pdf);
    assert_eq!(runtime.delegate("count", prompt.clone()).await.unwrap().text, "1");

    let fan_out = callboard::workflows::FanOut::new(["count"]).with_judge("count");
    let turn = runtime.submit_fanout(fan_out, prompt).await.unwrap().finished().await.unwrap();
    assert_eq!((turn.text.as_str(), &turn.extra["results"][0]["text"]), ("1", &json!("1")));
}
