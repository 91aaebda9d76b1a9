//! Refusals and failures in the words of particular services.

use callboard::ErrorKind::Upstream;

use super::*;

const CHAT: Wire = Wire::Chat;
const USE_RESPONSES: &str = "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. To use \
    function tools, use /v1/responses or set reasoning_effort to 'none'.";

#[tokio::test]
async fn a_model_that_takes_tools_only_on_responses_is_asked_there() {
    let (chat, mock) = Chat::with(CHAT, json!({"defaults": {"effort": "high"}})).await;
    chat.runtime.add_tool(weather()).unwrap();
    let refusal = Reply::new(400, json!({"error": {"message": USE_RESPONSES, "param": "reasoning_effort"}}));
    let call = Said::default().signed("sig").call("weather", json!({"city": "Oslo"}));
    mock.play([refusal, Wire::Responses.says(call), Wire::Responses.text("sunny")]);
    let turn = chat.ask("hi").await;
    assert_eq!((&*turn.text, turn.outcome.warnings.len()), ("sunny", 0));
    assert_eq!((&*mock.last().line, &mock.last().json["reasoning"]["effort"]), ("POST /responses", &json!("high")));
}

#[tokio::test]
async fn behind_a_proxy_without_responses_its_reasoning_is_turned_off() {
    let (chat, mock) = Chat::new(CHAT).await;
    chat.runtime.add_tool(weather()).unwrap();
    let refusal = || Reply::error(400, USE_RESPONSES);
    mock.play([refusal(), Reply::error(404, "no such route"), refusal(), CHAT.text("ok"), CHAT.text("ok")]);
    assert_warns(&chat.ask("one").await, "reasoning was turned off");
    assert_eq!(chat.ask("two").await.text, "ok");
}

#[tokio::test]
async fn a_failure_has_its_class_and_the_services_own_words() {
    let relayed = json!({"message": "Provider returned error", "code": 400, "metadata": {"raw": "{\"error\": {\"message\": \"bad enum\"}}"}});
    let slip =
        json!({"message": "Failed to call a function", "type": "invalid_request_error", "code": "tool_use_failed"});
    let stopped = |reason| json!({"choices": [{"delta": {}, "finish_reason": reason}]});
    let tools = json!({"message": "Invalid 'tools': array too long. Expected an array with maximum length 128"});
    for (reply, reason, retryable, words) in [
        (Reply::new(400, json!({"error": relayed})), "request_refused", false, "bad enum"),
        (
            CHAT.events(&[with(stopped("stop"), json!({"x_groq": {"error": "over_capacity"}}))]),
            "provider_error",
            true,
            "over_capacity",
        ),
        (CHAT.events(&[json!({"error": slip})]), "provider_error", true, "Failed to call"),
        (
            CHAT.events(&[stopped("insufficient_system_resource")]),
            "provider_error",
            true,
            "insufficient_system_resource",
        ),
        (Reply::error(409, "try later"), "provider_error", true, "try later"),
        (Reply::error(403, "Project p does not have access to model m"), "not_found", false, "check the model's name"),
        (Reply::new(400, json!({"error": tools})), "request_refused", false, "the agent's mcpServers"),
    ] {
        let (chat, mock) = Chat::new(CHAT).await;
        mock.play([reply]);
        let (error, _) = chat.fail("hi").await;
        assert_error(&error, Upstream, reason, retryable);
        assert!(error.message().contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_wait_that_only_a_stream_names_pauses_that_model_and_no_other() {
    let (wire, (chat, mock)) = (Wire::Responses, Chat::new(Wire::Responses).await);
    let error = json!({"code": "rate_limit_exceeded", "message": "Rate limit reached. Please try again in 15m0s."});
    mock.play([wire.events(&[json!({"type": "response.failed", "response": {"error": error}})]), wire.text("ok")]);
    for _ in 0..2 {
        assert_error(&chat.fail("hi").await.0, Upstream, "rate_limited", true);
    }
    assert_eq!(chat.ask(prompt(json!({"runtimeParams": {"model": "other"}}))).await.text, "ok");
}

#[tokio::test]
async fn a_schema_that_is_too_much_for_the_service_goes_in_the_prompt() {
    let properties: Value = (0..30).map(|n| (format!("p{n}"), json!({"type": "string"}))).collect();
    for (wire, refusal) in [
        (Wire::Anthropic, "Schemas contains too many optional parameters (30). Reduce them (limit: 24)."),
        (Wire::Gemini, "The specified schema produces a constraint that has too many states for serving."),
    ] {
        let (chat, mock) = Chat::new(wire).await;
        mock.play([Reply::error(400, refusal), wire.text("{}")]);
        let turn = chat.ask(prompt(json!({"outputSchema": {"type": "object", "properties": properties}}))).await;
        assert_eq!(turn.outcome.output, Some(json!({})));
        assert!(wire.conversation(&mock.last())[0].contains("\"p29\""));
    }
}
