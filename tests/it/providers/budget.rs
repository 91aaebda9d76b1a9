//! A turn's budget as the token limit of its requests. Every scripted answer uses 11 tokens in and 7 out.

use callboard::StopReason;

use super::{mock::Request, *};

for_each_format!(each_request_may_spend_only_what_is_left, a_budget_above_the_models_own_limit_is_no_error);

fn limit(wire: Wire, request: &Request) -> Option<u64> {
    let places = [
        "/max_tokens",
        "/max_output_tokens",
        "/max_tokens",
        "/generationConfig/maxOutputTokens",
        "/options/num_predict",
    ];
    request.json.pointer(places[wire as usize]).and_then(Value::as_u64)
}

fn within(tokens: u64) -> Value {
    json!({"budget": {"maxTokens": tokens}})
}

async fn each_request_may_spend_only_what_is_left(wire: Wire) {
    let mock = Mock::start().await;
    let chat =
        Chat::start(builder(json!({"providers": {"p": provider(wire, &mock, json!({}))}})).await.tool(weather())).await;
    mock.play([wire.says(Said::default().call("weather", json!({"city": "Oslo"}))), wire.text("Sunny.")]);
    assert_eq!(chat.ask(prompt(within(500))).await.outcome.stop_reason, StopReason::EndTurn);
    let limits: Vec<_> = mock.requests().iter().map(|request| limit(wire, request).unwrap()).collect();
    assert!((400..500).contains(&limits[0]) && limits[1] < limits[0] - 18, "{limits:?}");

    mock.play([wire.text("Short."), wire.text("Long.")]);
    chat.ask(prompt(with(within(500), json!({"runtimeParams": {"maxTokens": 20}})))).await;
    assert_eq!(limit(wire, &mock.last()), Some(20));
    chat.ask(prompt(with(within(500), json!({"runtimeParams": {"maxTokens": 2000}})))).await;
    assert!(limit(wire, &mock.last()).unwrap() < 500);
}

async fn a_budget_above_the_models_own_limit_is_no_error(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    let refusals = match wire {
        Wire::Chat => &["max_tokens is too large: 999996", "This model's maximum context length is 4096 tokens"][..],
        Wire::Responses => &["Invalid 'max_output_tokens': integer above maximum value"],
        Wire::Gemini => &["it has a maxOutputTokens value of 999996 but the supported range is from 1 to 65537"],
        Wire::Anthropic | Wire::Ollama => &[],
    };
    for refusal in refusals {
        mock.play([Reply::error(400, refusal), wire.text("ok")]);
        let turn = chat.ask(prompt(within(1_000_000))).await;
        assert_eq!((turn.outcome.warnings.len(), limit(wire, &mock.last())), (0, None));
    }
    mock.play([wire.text("ok")]);
    chat.ask(prompt(within(1_000_000))).await;
    match wire {
        Wire::Anthropic => assert_eq!(limit(wire, &mock.last()), Some(16_000)),
        Wire::Ollama => assert_eq!(mock.last().json["options"]["num_ctx"], 4096),
        _ => assert!(limit(wire, &mock.last()).is_some(), "the refusal must not be remembered"),
    }
}

#[tokio::test]
async fn an_answer_that_the_budget_cuts_short_stops_with_budget() {
    let (chat, mock) = Chat::new(Wire::Chat).await;
    mock.play([Wire::Chat.says(Said { out_of_tokens: true, ..Said::text("Once upon") })]);
    // The prompt is estimated at 29 tokens, so the 18 that are reported do not spend the budget by themselves.
    let turn = chat.ask(prompt(with(within(36), json!({"prompt": "a".repeat(100)})))).await;
    assert_eq!(limit(Wire::Chat, &mock.last()), Some(7));
    assert_eq!((turn.text.as_str(), turn.outcome.stop_reason), ("Once upon", StopReason::Budget));
}

#[tokio::test]
async fn a_request_larger_than_the_budget_is_not_made() {
    let (chat, mock) = Chat::new(Wire::Chat).await;
    let turn = chat.ask(prompt(with(within(100), json!({"prompt": "word ".repeat(1000)})))).await;
    assert_warns(&turn, "the model was not asked");
    assert_eq!((turn.outcome.stop_reason, mock.requests().len()), (StopReason::Budget, 0));
}

#[tokio::test]
async fn no_request_is_made_once_the_callers_quota_is_spent() {
    let (wire, mock) = (Wire::Chat, Mock::start().await);
    let config = json!({"providers": {"p": provider(wire, &mock, json!({"models": ["m"]}))}});
    let runtime =
        builder(config).await.tool(weather()).price("m", callboard::Price::new(1e6, 0.0)).start().await.unwrap();
    let quota = callboard::Quota::default().with_max_cost_usd_per_day(20.0);
    let caller = runtime.as_caller(callboard::Caller::named("ada").with_quota(quota));
    mock.play([(); 3].map(|()| wire.says(Said::default().call("weather", json!({"city": "Oslo"})))));
    assert_eq!(caller.delegate("assistant", "go").await.unwrap_err().reason(), "quota_exceeded");
    assert_eq!((mock.requests().len(), runtime.usage(Default::default()).await.unwrap().rows[0].cost_usd), (2, 22.0));
}
