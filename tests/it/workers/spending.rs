//! Quotas, costs and budgets, and failures that an agent does not report as such.

use callboard::{StopReason, Usage};

use super::*;

fn costs(amount: f64) -> Value {
    json!({"sessionUpdate": "usage_update", "used": 0, "cost": {"amount": amount, "currency": "USD"}})
}

/// One call of the model, with a context of 10,000 tokens, and the tool call that it leads to.
fn round(id: &str) -> [Value; 2] {
    [json!({"sessionUpdate": "usage_update", "used": 10_000}), call(id, "read", json!({"status": "completed"}))]
}

fn used(input: u64, output: u64) -> Value {
    json!({"answer": {"stopReason": "end_turn", "usage": {"inputTokens": input, "outputTokens": output}}})
}

fn within(budget: Value, steps: Value) -> Prompt {
    serde_json::from_value(json!({"prompt": play(steps), "budget": budget})).unwrap()
}

#[tokio::test]
async fn a_spent_quota_is_not_taken_for_a_missing_login() {
    let rig = Rig::new(&[]).await;
    let table = [
        (json!({"code": -32000, "message": "Usage limit reached"}), "quota_exhausted"),
        (json!({"code": -32603, "data": {"codexErrorInfo": "usageLimitExceeded"}}), "quota_exhausted"),
        (json!({"code": -32000, "message": "Authentication required"}), "auth_required"),
        (json!({"code": 429, "message": "Quota exceeded for this minute"}), "agent_error"),
    ];
    for (error, reason) in table {
        assert_eq!(rig.failure(play(json!([{"error": error}]))).await.reason(), reason, "{error}");
    }
}

#[tokio::test]
async fn a_models_error_that_comes_as_text_is_a_failure() {
    let rig = Rig::new(&[]).await;
    let status = |word: &str| json!({"sessionUpdate": "session_info_update", "_meta": {"codex": {"threadStatus": {"type": word}}}});
    assert_has(rig.failure(play(json!([status("systemError"), "bad request"]))).await, &["bad request"]);
    assert_eq!(rig.task(play(json!([status("systemError"), status("active"), "fine"]))).await.text, "fine");
}

#[tokio::test]
async fn after_a_crash_cost_counts_from_where_the_dead_process_began() {
    let rig = Rig::new(&["--resume"]).await;
    let session = rig.session().await;
    let cost = async |total: f64| rig.say(&session, play(json!([costs(total), "ok"]))).await.cost_usd.unwrap();
    assert_eq!(cost(0.4).await, 0.4);
    rig.kill().await;
    assert_eq!(cost(0.6).await, 0.6);
    // A process that is stopped in good order saves its count.
    rig.runtime.restart_worker("w").await.unwrap();
    assert_eq!(cost(0.7).await, 0.1);
    rig.kill().await;
    assert_eq!(cost(0.9).await, 0.3);
}

#[tokio::test]
async fn a_budget_stops_a_turn_by_what_it_reports_on_the_way() {
    let rig = Rig::new(&[]).await;
    let mut steps: Vec<_> = ["1", "2", "3"].into_iter().flat_map(round).collect();
    steps.extend(["until cancelled".into(), used(29_900, 300)]);
    let turn = rig.task(within(json!({"maxTokens": 25_000}), steps.into())).await;
    assert_eq!(turn.stop_reason, StopReason::Budget);
    assert!(turn.usage.is_some_and(|usage| (30_000..=30_200).contains(&(usage.input_tokens + usage.output_tokens))));

    let turn = rig.task(within(json!({"maxCostUsd": 0.05}), json!([costs(0.1), "until cancelled"]))).await;
    assert_eq!((&turn.stop_reason, turn.cost_usd), (&StopReason::Budget, Some(0.1)));
}

#[tokio::test]
async fn tokens_that_were_counted_on_the_way_are_not_counted_again() {
    let [context, tool] = round("1");
    let steps = json!([context, tool, context, "ok", used(20_000, 100)]);
    let turn = Rig::new(&[]).await.task(within(json!({"maxTokens": 25_000}), steps)).await;
    assert_eq!((turn.usage, turn.warnings.len()), (Some(Usage::new(20_000, 100)), 0));
}

#[tokio::test]
async fn a_finished_turn_that_passed_its_budget_keeps_its_ending_and_warns() {
    let rig = Rig::new(&[]).await;
    let table = [
        (json!({"maxTokens": 30_000}), json!(["ok", used(266_000, 500)]), "could not stop it"),
        (json!({"maxCostUsd": 0.05}), json!(["ok", costs(0.1)]), "had finished"),
    ];
    for (budget, steps, warning) in table {
        let turn = rig.task(within(budget, steps)).await;
        assert_eq!(turn.stop_reason, StopReason::EndTurn);
        assert_has(turn.warnings.join("\n"), &[warning, "budget was spent"]);
    }
}

#[tokio::test]
async fn a_quota_stops_a_worker_that_goes_on_and_not_one_that_has_finished() {
    let rig = Rig::new(&[]).await;
    let quota = callboard::Quota::default().with_max_cost_usd_per_day(0.05);
    let caller = |name: &str| rig.runtime.as_caller(callboard::Caller::named(name).with_quota(quota));
    let stopped = soon(caller("ada").delegate("w", play(json!([costs(0.1), "until cancelled"])))).await;
    assert_eq!(stopped.unwrap_err().reason(), "quota_exceeded");
    let finished = soon(caller("bob").delegate("w", play(json!(["ok", costs(0.1)])))).await.unwrap();
    assert_eq!(finished.stop_reason, StopReason::EndTurn);
    assert_eq!(rig.runtime.usage(Default::default()).await.unwrap().rows[0].cost_usd, 0.2);
}

#[tokio::test]
async fn a_quota_stops_a_worker_by_the_price_of_its_context_before_it_reports_a_cost() {
    let prices = json!({"prices": {"small": {"inputPerMillion": 100, "outputPerMillion": 0}}});
    let rig = Rig::with(&["--options"], json!({}), prices).await;
    let quota = callboard::Quota::default().with_max_cost_usd_per_day(2.5);
    let caller = rig.runtime.as_caller(callboard::Caller::named("ada").with_quota(quota));
    let mut steps: Vec<_> = ["1", "2", "3"].into_iter().flat_map(round).collect();
    steps.extend(["until cancelled".into(), used(30_000, 0)]);
    assert_eq!(soon(caller.delegate("w", play(steps.into()))).await.unwrap_err().reason(), "quota_exceeded");
}
