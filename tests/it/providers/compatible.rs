//! The ways in which servers that are compatible with a format depart from it.

use callboard::{StopReason, Usage};

use super::*;

const WIRE: Wire = Wire::Chat;

fn stream(chunks: &[Value], end: &str) -> Reply {
    Reply::new(200, chunks.iter().map(|chunk| WIRE.frame(chunk)).collect::<String>() + end)
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

#[tokio::test]
async fn calls_are_told_apart_without_a_usable_index_or_finish_reason() {
    let (chat, mock) = Chat::new(WIRE).await;
    chat.runtime.add_tool(weather()).unwrap();
    let (oslo, bern) = (
        json!({"name": "weather", "arguments": r#"{"city":"Oslo"}"#}),
        json!({"name": "weather", "arguments": {"city": "Bern"}}),
    );
    let (head, tail) =
        (json!({"name": "weather", "arguments": r#"{"city""#}), json!({"name": "", "arguments": r#":"Oslo"}"#}));
    let named = json!({"name": "weather", "arguments": ""});
    for calls in [
        vec![json!({"id": "a", "function": oslo}), json!({"id": "b", "function": bern})],
        vec![json!({"function": oslo}), json!({"function": bern})],
        vec![
            json!({"index": 0, "id": "a", "function": head}),
            json!({"index": 0, "function": tail}),
            json!({"index": 0, "id": "b", "function": bern}),
        ],
        vec![json!({"index": 0, "function": oslo}), json!({"index": 0, "function": bern})],
        // An id that changes after the first piece, with and without the name again.
        vec![
            json!({"index": 0, "id": "a", "function": named}),
            json!({"index": 0, "id": "b", "function": {"arguments": oslo["arguments"]}}),
            json!({"index": 1, "id": "c", "function": named}),
            json!({"index": 1, "id": "d", "function": bern}),
        ],
        // A name in pieces, a placeholder before the arguments, and echoes at the end.
        vec![
            json!({"index": 0, "id": "a", "function": {"name": "wea"}}),
            json!({"index": 0, "function": {"name": "ther", "arguments": "{}"}}),
            json!({"index": 0, "function": {"arguments": oslo["arguments"]}}),
            json!({"index": 0, "id": "a", "function": oslo}),
            json!({"index": 1, "id": "b", "function": bern}),
            json!({"index": 1, "function": named}),
        ],
        vec![
            json!({"id": "a", "function": head}),
            json!({"id": "b", "function": bern}),
            json!({"id": "a", "function": tail}),
        ],
        vec![
            json!({"index": 0, "id": "a", "function": head}),
            json!({"index": 0, "id": "a", "function": tail}),
            json!({"index": 1, "id": "a", "function": bern}),
        ],
    ] {
        let chunks: Vec<_> = calls.iter().map(|call| delta(json!({"tool_calls": [call]}))).collect();
        mock.play([stream(&chunks, "data: [DONE]\n\n"), WIRE.text("ok")]);
        chat.runtime.delegate("assistant", "hi").await.unwrap();
        assert_eq!(
            WIRE.conversation(&mock.last())[3..],
            ["result: sunny in Oslo", "result: sunny in Bern"],
            "{calls:?}"
        );
    }
}

#[tokio::test]
async fn two_tools_under_one_index_are_not_glued_and_a_lost_piece_runs_nothing() {
    let (chat, mock) = Chat::new(WIRE).await;
    chat.runtime.add_tool(weather()).unwrap();
    chat.runtime.add_tool(tool_fn("time", "Tells the time.", |_: Value| async { Ok("noon") })).unwrap();
    let call = |name, arguments| {
        delta(json!({"tool_calls": [{"index": 0, "function": {"name": name, "arguments": arguments}}]}))
    };
    mock.play([
        stream(&[call("time", ""), call("weather", r#"{"city":"Oslo"}"#)], "data: [DONE]\n\n"),
        WIRE.text("ok"),
    ]);
    chat.ask("one").await;
    assert_eq!(WIRE.conversation(&mock.last())[3..], ["result: noon", "result: sunny in Oslo"]);

    mock.play([stream(&[call("time", "")], "data: \"zone\\\": 1}\"}}]}}]}\n\ndata: [DONE]\n\n")]);
    assert_eq!(chat.fail("two").await.0.reason(), "bad_response");
}

#[tokio::test]
async fn text_and_calls_under_any_choice_are_used() {
    let (chat, mock) = Chat::new(WIRE).await;
    chat.runtime.add_tool(weather()).unwrap();
    let second = |delta: Value| json!({"choices": [{"index": 1, "delta": delta}]});
    let call = json!({"index": 0, "id": "a", "function": {"name": "weather", "arguments": {"city": "Oslo"}}});
    mock.play([
        stream(&[delta(json!({"content": "So"})), second(json!({"tool_calls": [call]}))], "data: [DONE]\n\n"),
        stream(&[second(json!({"content": "Sunny"}))], "data: [DONE]\n\n"),
    ]);
    assert_eq!(chat.ask("hi").await.text, "So\n\nSunny");
}

#[tokio::test]
async fn a_gateways_noise_is_skipped() {
    for wire in Wire::ALL {
        let (chat, mock) = Chat::new(wire).await;
        let noise =
            ["keep-alive", "null", "\"ping\"", "{}", r#"{"type":"ping","error":{}}"#, r#"{"usage":{},"error":""}"#];
        let (noise, gap) = match wire {
            Wire::Ollama => (noise.map(|noise| format!("{noise}\n")).concat(), "\n"),
            Wire::Gemini => (noise.map(|noise| format!("data: {noise}\n\n")).concat(), "\r\n\r\n"),
            _ => (noise.map(|noise| format!("data: {noise}\n\n")).concat(), "\n\n"),
        };
        let noisy = noise.clone() + &wire.stream(&Said::text("one two")).replace(gap, &format!("{gap}{noise}"));
        mock.play([Reply::new(200, noisy)]);
        let turn = chat.ask("hi").await;
        assert_eq!((turn.text.as_str(), turn.outcome.usage), ("one two", Some(Usage::new(11, 7))), "{wire:?}");
    }
    let (chat, mock) = Chat::new(WIRE).await;
    mock.play([Reply::new(200, "data: upstream is down\n\ndata: [DONE]\n\n")]);
    assert!(chat.fail("hi").await.0.message().contains("upstream is down"));
}

#[tokio::test]
async fn a_call_written_as_text_is_warned_of() {
    let (chat, mock) = Chat::new(WIRE).await;
    chat.runtime.add_tool(weather()).unwrap();
    mock.play([WIRE.text(r#"<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>"#)]);
    assert_warns(&chat.ask("hi").await, "a tool call written as plain text");
}

#[tokio::test]
async fn odd_but_complete_streams_are_read_to_the_end() {
    let (chat, mock) = Chat::new(WIRE).await;
    let usage = json!({"prompt_tokens": 3, "completion_tokens": 2});
    let stopping = |text| json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]});
    let parts =
        json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]}, {"type": "text", "text": "ab"}]);
    for reply in [
        stream(&[stopping("a"), with(stopping("b"), json!({"x_groq": {"usage": usage}}))], ""),
        stream(
            &[json!({"choices": []}), delta(json!({"content": parts})), json!({"usage": usage})],
            ": bye\n\ndata:[DONE]",
        ),
        stream(&[with(stopping("ab"), json!({"usage": usage}))], "data: [DONE]\n\n").ending(mock::Ending::Stall),
    ] {
        mock.play([reply]);
        let turn = chat.ask("hi").await;
        assert_eq!((turn.text.as_str(), turn.outcome.usage), ("ab", Some(Usage::new(3, 2))));
    }
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let whole = [
        json!({"choices": [{"message": {"role": "assistant", "content": "whole"}}]}),
        json!({"status": "completed", "output": [{"type": "message", "content": [{"type": "output_text", "text": "whole"}]}]}),
        json!({"type": "message", "content": [{"type": "text", "text": "whole"}], "stop_reason": "end_turn"}),
        json!({"candidates": [{"content": {"parts": [{"text": "whole"}]}, "finishReason": "STOP"}]}),
        json!({"message": {"content": "whole"}, "done": true}),
    ];
    for (wire, body) in Wire::ALL.into_iter().zip(whole) {
        let (chat, mock) = Chat::new(wire).await;
        mock.play([Reply::new(200, format!("{body:#}"))]);
        assert_eq!(chat.ask("hi").await.text, "whole", "{wire:?}");
    }
}

#[tokio::test]
async fn stop_reasons_are_mapped_and_unknown_ones_pass_through() {
    let chat = |delta: Value, reason| json!({"choices": [{"delta": delta, "finish_reason": reason}]});
    let anthropic = |reason| {
        vec![json!({"type": "message_delta", "delta": {"stop_reason": reason}}), json!({"type": "message_stop"})]
    };
    let incomplete =
        json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "content_filter"}}});
    let completed = |used: u32| json!({"type": "response.completed", "response": {"max_output_tokens": 16, "usage": {"output_tokens": used}}});
    for (wire, events, expected) in [
        (Wire::Chat, vec![chat(json!({}), "content_filter")], StopReason::ContentFilter),
        (Wire::Chat, vec![chat(json!({"refusal": "No."}), "stop")], StopReason::Refusal),
        (Wire::Chat, vec![chat(json!({}), "permission")], StopReason::Other("provider_permission".into())),
        (Wire::Responses, vec![incomplete], StopReason::ContentFilter),
        (Wire::Responses, vec![completed(15)], StopReason::EndTurn),
        (Wire::Responses, vec![completed(16)], StopReason::MaxTokens),
        (Wire::Anthropic, anthropic("refusal"), StopReason::Refusal),
        (Wire::Anthropic, anthropic("stop_sequence"), StopReason::EndTurn),
        (Wire::Anthropic, anthropic("tired"), StopReason::Other("tired".into())),
        (Wire::Gemini, vec![json!({"candidates": [{"finishReason": "SAFETY"}]})], StopReason::ContentFilter),
        (Wire::Gemini, vec![json!({"promptFeedback": {"blockReason": "OTHER"}})], StopReason::ContentFilter),
    ] {
        let (chat, mock) = Chat::new(wire).await;
        mock.play([Reply::new(200, events.iter().map(|event| wire.frame(event)).collect::<String>())]);
        assert_eq!(chat.ask("hi").await.outcome.stop_reason, expected, "{events:?}");
    }
}

#[tokio::test]
async fn a_strict_server_teaches_us_its_dialect_once() {
    let (chat, mock) = Chat::with(WIRE, json!({"defaults": {"maxTokens": 50}})).await;
    chat.runtime.add_tool(weather()).unwrap();
    mock.play([
        Reply::new(
            422,
            json!({"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]}),
        ),
        Reply::error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        Reply::error(400, "Function tools with reasoning_effort are not supported for this model"),
        WIRE.says(Said::default().call("weather", json!({"city": "Oslo"}))),
        Reply::error(400, "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9."),
        WIRE.text("ok"),
        WIRE.text("ok"),
    ]);
    assert_warns(&chat.ask("one").await, "reasoning was turned off");
    chat.ask("two").await;
    let body = mock.last().json;
    assert_eq!((body.get("stream_options"), body.get("max_tokens")), (None, None));
    assert_eq!((&body["max_completion_tokens"], &body["reasoning_effort"]), (&json!(50), &json!("none")));
    assert_eq!(body["messages"][2]["tool_call_id"].as_str().unwrap().len(), 9);
    assert_eq!(WIRE.conversation(&mock.last()).len(), 5);
}

#[tokio::test]
async fn a_servers_own_ids_and_state_come_back_to_it_alone() {
    let (own, other) = (Mock::start().await, Mock::start().await);
    let providers = json!({"own": provider(WIRE, &own, json!({})), "other": provider(WIRE, &other, json!({}))});
    let chat = Chat::start(builder(json!({"providers": providers})).await.tool(weather())).await;
    let detail = |text, signature| {
        delta(
            json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]}),
        )
    };
    let call = json!({"id": "functions.weather:0", "function": {"name": "weather", "arguments": {"city": "Oslo"}}, "extra_content": {"sig": "s2"}});
    own.play([
        stream(&[detail("a", ""), detail("b", "s1"), delta(json!({"tool_calls": [call]}))], "data: [DONE]\n\n"),
        WIRE.text("ok"),
    ]);
    chat.ask("one").await;
    let message = &own.last().json["messages"][1];
    assert_eq!(
        message["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s1"}])
    );
    assert_eq!(
        (&message["tool_calls"][0]["id"], &message["tool_calls"][0]["extra_content"]),
        (&call["id"], &call["extra_content"])
    );

    other.play([WIRE.text("ok")]);
    chat.ask(prompt(json!({"runtimeParams": {"provider": "other"}}))).await;
    let request = other.last();
    assert!(
        !["reasoning_details", "extra_content", "functions."].iter().any(|own| request.raw.contains(own)),
        "{}",
        request.raw
    );
    assert_eq!(WIRE.conversation(&request).len(), 5);
}

#[tokio::test]
async fn anthropic_gets_a_token_limit_that_its_model_takes_and_no_sampling() {
    let (chat, mock) = Chat::with(Wire::Anthropic, json!({"defaults": {"temperature": 0.5}})).await;
    mock.play([
        Reply::error(400, "max_tokens: 16000 > 8192, which is the maximum allowed"),
        Wire::Anthropic.text("ok"),
    ]);
    assert_warns(&chat.ask("hi").await, "temperature was left out");
    let request = mock.last();
    assert_eq!((&request.json["max_tokens"], request.json.get("temperature")), (&json!(4096), None));
    assert_eq!((&*request.headers["anthropic-version"], request.headers.get("x-api-key")), ("2026-10-21", None));
}

#[tokio::test]
async fn a_models_name_cannot_leave_its_place_in_the_path() {
    let (chat, mock) = Chat::new(Wire::Gemini).await;
    for (model, path) in [("models/a", "models/a"), ("../files?x#y", "models/..%2Ffiles%3Fx%23y")] {
        mock.play([Wire::Gemini.text("ok")]);
        chat.ask(prompt(json!({"runtimeParams": {"model": model}}))).await;
        assert_eq!(mock.last().line, format!("POST /v1beta/{path}:streamGenerateContent?alt=sse"));
    }
}

#[tokio::test]
async fn a_token_limit_below_the_lowest_of_responses_is_raised_with_a_warning() {
    let (chat, mock) = Chat::new(Wire::Responses).await;
    mock.play([Wire::Responses.text("ok")]);
    assert_warns(&chat.ask(prompt(json!({"runtimeParams": {"maxTokens": 5}}))).await, "raised to 16");
    assert_eq!(mock.last().json["max_output_tokens"], 16);
}
