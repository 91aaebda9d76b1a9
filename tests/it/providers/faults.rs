//! What every format must do when the service, or something in between, misbehaves.

use callboard::ErrorKind::{Auth, Config, Protocol, Timeout, Transport, Upstream};

use super::{mock::Ending, *};
use crate::support::until;

for_each_format!(
    a_stream_cut_at_any_point_never_passes_for_a_whole_answer,
    a_failure_after_text_keeps_the_text_and_is_not_retried,
    a_failure_before_text_is_retried_and_leaves_nothing_behind,
    a_web_page_is_named_and_not_quoted,
    a_silent_service_times_out_and_is_hung_up_on,
    an_endless_response_is_stopped,
    secrets_that_the_service_echoes_are_hidden,
    a_redirect_is_followed_only_on_the_same_host,
    a_bad_key_and_a_spent_quota_are_not_retried,
);

async fn a_stream_cut_at_any_point_never_passes_for_a_whole_answer(wire: Wire) {
    let stream = wire.stream(&Said::text("one two"));
    let ends = [
        r#""finish_reason":"stop"}]}"#,
        r#""error":null}}"#,
        r#"{"type":"message_stop"}"#,
        ":3}}",
        r#""eval_count":7}"#,
    ];
    let whole = stream.rfind(ends[wire as usize]).unwrap() + ends[wire as usize].len();
    let mock = Mock::start().await;
    let runtime = builder(json!({"providers": {"p": provider(wire, &mock, json!({}))}})).await.start().await.unwrap();
    for at in (0..whole).rev().step_by(7) {
        // The good answer keeps the circuit closed.
        let ending = if at % 2 == 0 { Ending::Clean } else { Ending::Reset };
        mock.play([Reply::new(200, &stream[..at]).ending(ending), wire.text("ok")]);
        let (error, text) = Chat::open(runtime.clone()).await.fail("hi").await;
        assert_error(&error, Transport, "stream_cut", true);
        assert!("one two".starts_with(&text), "{text}");
        runtime.delegate("assistant", "hi").await.unwrap();
    }
}

async fn a_failure_after_text_keeps_the_text_and_is_not_retried(wire: Wire) {
    let (chat, mock) = Chat::with(wire, json!({"maxRetries": 2})).await;
    mock.play([
        Reply::new(200, wire.unfinished() + &wire.breakdown("we are swamped")),
        Reply::new(200, wire.unfinished()),
    ]);
    let (error, text) = chat.fail("hi").await;
    assert_error(&error, Upstream, "provider_error", true);
    assert!(error.message().contains("we are swamped"), "{error}");
    assert_eq!(text, "partial ");

    let (error, text) = chat.fail("hi").await;
    assert_error(&error, Transport, "stream_cut", true);
    assert_eq!((text.as_str(), mock.requests().len()), ("partial ", 2));
}

async fn a_failure_before_text_is_retried_and_leaves_nothing_behind(wire: Wire) {
    let (chat, mock) = Chat::with(wire, json!({"maxRetries": 1})).await;
    let lost = wire.stream(&Said::default().signed("sig-lost").call("weather", json!({})));
    let ends = [
        r#""finish_reason":"tool"#,
        "event: response.completed",
        "event: message_delta",
        "finishReason",
        "done_reason",
    ];
    mock.play([Reply::new(200, &lost[..lost.find(ends[wire as usize]).unwrap()]), wire.text("fine"), wire.text("ok")]);
    assert_eq!(chat.ask("one").await.text, "fine");
    chat.ask("two").await;
    assert_eq!(wire.conversation(&mock.last()), ["user: one", "assistant: fine", "user: two"]);
    assert!(!mock.last().raw.contains("sig-lost"));
}

async fn a_web_page_is_named_and_not_quoted(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    let page = "<!DOCTYPE html>\n<html>\n<head><title>Gate 9</title></head>\n\n<body>Sorry</body></html>\n";
    for (status, kind, reason, retryable) in [
        (502, Upstream, "provider_error", true),
        (403, Upstream, "request_refused", false),
        (200, Protocol, "bad_response", false),
    ] {
        mock.play([Reply::new(status, page)]);
        let (error, _) = chat.fail("hi").await;
        assert_error(&error, kind, reason, retryable);
        assert!(
            error.message().contains("an HTML page titled \"Gate 9\"") && !error.message().contains('<'),
            "{error}"
        );
    }
    mock.play([Reply::new(200, json!({"hello": "from some other service"}))]);
    assert_error(&chat.fail("hi").await.0, Protocol, "bad_response", false);
}

async fn a_silent_service_times_out_and_is_hung_up_on(wire: Wire) {
    let (chat, mock) = Chat::with(wire, json!({"idleTimeoutMs": 200})).await;
    mock.play([Reply::default().ending(Ending::Mute), Reply::new(200, wire.unfinished()).ending(Ending::Stall)]);
    for _ in 0..2 {
        let (error, _) = chat.fail("hi").await;
        assert_error(&error, Timeout, "provider_timeout", true);
        assert!(error.message().contains("of its answer") && error.message().contains("idleTimeoutMs"), "{error}");
    }
    until(async || mock.hang_ups() == mock.requests().len()).await;
}

async fn an_endless_response_is_stopped(wire: Wire) {
    let (chat, mock) = Chat::with(wire, json!({"maxResponseBytes": 100_000})).await;
    for body in [wire.unfinished(), "x".repeat(1000)] {
        mock.play([Reply::new(200, body).ending(Ending::Endless)]);
        assert_error(&chat.fail("hi").await.0, Upstream, "too_large", false);
    }
    mock.play([Reply::new(500, "x".repeat(1000)).ending(Ending::Endless)]);
    assert!(chat.fail("hi").await.0.message().len() < 1000);

    let (chat, mock) = Chat::with(wire, json!({"timeoutMs": 200})).await;
    mock.play([Reply::new(200, "\n").ending(Ending::Endless)]);
    let (error, _) = chat.fail("hi").await;
    assert!(error.kind() == Timeout && error.message().contains("its timeoutMs"), "{error}");
}

async fn secrets_that_the_service_echoes_are_hidden(wire: Wire) {
    let (chat, mock) = Chat::with(wire, json!({"headers": {"x-gateway": "Token gate-0123456789"}})).await;
    // This settles which header carries the key, so that a refused one is sent once.
    mock.play([wire.text("ok")]);
    chat.ask("hi").await;
    let echo = format!("you sent {KEY} and gate-0123456789");
    let at_the_cut = format!("{}{KEY}", "x".repeat(586));
    let replies = [
        Reply::error(401, &echo).header("x-request-id", KEY),
        Reply::error(400, &at_the_cut),
        Reply::new(500, &echo),
        Reply::new(200, &echo),
        Reply::new(200, wire.breakdown(&echo)),
        Reply::new(307, "").header("location", format!("http://127.0.0.1:1/{KEY}?key={KEY}")),
    ];
    for reply in replies {
        mock.play([reply]);
        let (error, _) = chat.fail("hi").await;
        assert!(error.message().contains("[secret]") && !error.message().contains("0123"), "{error}");
    }
    assert!(!json!(chat.runtime.health().await.unwrap()).to_string().contains("-0123"));
}

async fn a_redirect_is_followed_only_on_the_same_host(wire: Wire) {
    let ((chat, mock), elsewhere) = (Chat::new(wire).await, Mock::start().await);
    mock.play([Reply::new(307, "").header("location", &elsewhere.url)]);
    assert_error(&chat.fail("hi").await.0, Config, "redirected", false);
    assert_eq!(elsewhere.connections(), 0);

    mock.play([Reply::new(308, "").header("location", "/moved"), wire.text("here")]);
    assert_eq!((chat.ask("hi").await.text.as_str(), mock.last().line.as_str()), ("here", "POST /moved"));
}

async fn a_bad_key_and_a_spent_quota_are_not_retried(wire: Wire) {
    let (chat, mock) = Chat::with(wire, json!({"maxRetries": 2})).await;
    // A server of Anthropic's format may know the key by either of two headers.
    let tries = if wire == Wire::Anthropic { 2 } else { 1 };
    mock.play(vec![Reply::error(401, "wrong key"); tries]);
    mock.play([Reply::new(429, json!({"error": {"type": "insufficient_quota"}}))]);
    let (error, _) = chat.fail("hi").await;
    assert_error(&error, Auth, "rejected_key", false);
    assert!(error.message().contains("providers.p.apiKey"), "{error}");
    assert_error(&chat.fail("hi").await.0, Upstream, "quota_exhausted", false);
    assert_eq!(mock.requests().len(), tries + 1);
}

#[tokio::test]
async fn a_service_that_is_not_there_is_a_transport_error() {
    // A port that is bound and not listening refuses connections, and nobody else can take it meanwhile.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://user:hunter2@{}", socket.local_addr().unwrap());
    let (chat, _) = Chat::with(Wire::Ollama, json!({"baseUrl": url})).await;
    let (error, _) = chat.fail("hi").await;
    assert_error(&error, Transport, "connection_failed", true);
    assert!(error.message().contains("ollama serve") && !error.message().contains("hunter2"), "{error}");
}

#[tokio::test]
async fn a_prompt_that_was_refused_is_not_sent_again() {
    let (chat, mock) = Chat::new(Wire::Chat).await;
    mock.play([Reply::error(400, "not this"), Wire::Chat.text("ok")]);
    assert_error(&chat.fail("bad").await.0, Upstream, "request_refused", false);
    chat.ask("good").await;
    assert_eq!(Wire::Chat.conversation(&mock.last()), ["user: good"]);
}
