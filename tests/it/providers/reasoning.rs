//! What a model produces besides its answer: it is kept apart, and goes back where the service needs it.

use callboard::{StopReason, Usage};

use super::*;

for_each_format!(a_think_block_is_no_part_of_the_answer);

fn numbered() -> Prompt {
    prompt(json!({"outputSchema": {"type": "object", "required": ["n"]}}))
}

async fn a_think_block_is_no_part_of_the_answer(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    let text = vec!["\n<th", "ink>perhaps {\"n\": 1}</thi", "nk>\n\n", "{\"n\": 2}"];
    mock.play([wire.says(Said { text, ..Said::default() })]);
    let turn = chat.ask(numbered()).await;
    assert_eq!((&*turn.text, turn.outcome.output), ("{\"n\": 2}", Some(json!({"n": 2}))));
}

fn completed(output: Value) -> Reply {
    Wire::Responses.events(&[json!({"type": "response.completed", "response": {"output": output}})])
}

#[tokio::test]
async fn commentary_is_no_part_of_the_answer_unless_it_is_all_there_is() {
    let (wire, (chat, mock)) = (Wire::Responses, Chat::new(Wire::Responses).await);
    let message = |phase: &str, text: &str| json!({"type": "message", "phase": phase, "content": [{"text": text}]});
    let streamed = |item: Value| {
        [
            json!({"type": "response.output_item.added", "item": {"type": "message", "phase": item["phase"]}}),
            json!({"type": "response.output_text.delta", "delta": item["content"][0]["text"]}),
            json!({"type": "response.output_item.done", "item": item}),
        ]
    };
    let events = [message("commentary", "Trying {\"n\": 1}."), message("final_answer", "{\"n\": 2}")].map(streamed);
    let events = [events.concat(), vec![json!({"type": "response.completed", "response": {}})]].concat();
    mock.play([wire.events(&events), completed(json!([message("commentary", "Only this.")]))]);
    assert_eq!(chat.ask(numbered()).await.text, "{\"n\": 2}");
    assert_eq!(chat.ask("two").await.text, "Only this.");
    let input = mock.last().json["input"].clone();
    assert_eq!(
        [&input[1]["phase"], &input[1]["content"], &input[2]["phase"]],
        ["commentary", "Trying {\"n\": 1}.", "final_answer"]
    );
}

#[tokio::test]
async fn reasoning_goes_back_with_the_results_of_its_calls_under_the_name_it_came_by() {
    let call = json!({"id": "c", "function": {"name": "weather", "arguments": {"city": "Oslo"}}});
    let chat = |delta: Value| {
        let last = json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]});
        Wire::Chat.events(&[json!({"choices": [{"delta": delta}]}), last])
    };
    let chunk = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]}]);
    let item =
        json!({"type": "reasoning", "id": "rs", "summary": [], "content": [{"type": "reasoning_text", "text": "hmm"}]});
    let function =
        json!({"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{\"city\":\"Oslo\"}"});
    let ollama = Wire::Ollama.says(Said::default().call("weather", json!({"city": "Oslo"})));
    for (wire, reply, place, expected) in [
        (Wire::Chat, chat(json!({"reasoning": "hmm"})), "/messages/1/reasoning", json!("hmm")),
        (Wire::Chat, chat(json!({"reasoning_content": ""})), "/messages/1/reasoning_content", json!("")),
        (Wire::Chat, chat(json!({"content": chunk})), "/messages/1/content", chunk.clone()),
        (Wire::Responses, completed(json!([item, function])), "/input/1", item.clone()),
        (Wire::Ollama, ollama, "/messages/1/thinking", json!("hmm")),
    ] {
        let (chat, mock) = Chat::new(wire).await;
        chat.runtime.add_tool(weather()).unwrap();
        mock.play([reply, wire.text("ok")]);
        assert_eq!(chat.ask("hi").await.text, "ok");
        assert_eq!(mock.last().json.pointer(place), Some(&expected), "{place}");
    }
}

#[tokio::test]
async fn a_call_that_had_no_reasoning_gets_an_empty_one_where_that_is_demanded() {
    let (wire, (chat, mock)) = (Wire::Chat, Chat::new(Wire::Chat).await);
    chat.runtime.add_tool(weather()).unwrap();
    let demand = Reply::error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.");
    mock.play([wire.says(Said::default().call("weather", json!({"city": "Oslo"}))), demand, wire.text("ok")]);
    chat.ask("hi").await;
    assert_eq!(mock.last().json["messages"][1]["reasoning_content"], "");
}

#[tokio::test]
async fn a_paused_turn_goes_on_with_the_blocks_that_anthropic_made_by_itself() {
    let (wire, (chat, mock)) = (Wire::Anthropic, Chat::new(Wire::Anthropic).await);
    let block = |index: u32, block: Value, delta: Value| {
        [
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ]
    };
    let search = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}});
    let blocks = [
        block(
            0,
            json!({"type": "compaction", "content": null}),
            json!({"type": "compaction_delta", "content": "so far"}),
        ),
        block(1, json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "Searching."})),
        block(2, search.clone(), json!({"type": "input_json_delta", "partial_json": "{\"query\": \"q\"}"})),
    ];
    let pause =
        [json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}}), json!({"type": "message_stop"})];
    mock.play([wire.events(&[blocks.concat(), pause.to_vec()].concat()), wire.text(" Found."), wire.text("ok")]);
    let turn = chat.ask("one").await;
    assert_eq!((&*turn.text, turn.outcome.stop_reason), ("Searching. Found.", StopReason::EndTurn));
    let mut said = vec![
        json!({"type": "compaction", "content": "so far"}),
        json!({"type": "text", "text": "Searching."}),
        with(search, json!({"input": {"query": "q"}})),
    ];
    assert_eq!(mock.last().json["messages"][1], json!({"role": "assistant", "content": said}));
    chat.ask("two").await;
    said.push(json!({"type": "text", "text": " Found."}));
    assert_eq!(mock.last().json["messages"][1]["content"], json!(said));

    // A service that pauses for ever is not followed for ever.
    mock.respond(move |_| wire.events(&pause));
    assert_eq!(chat.ask("three").await.outcome.stop_reason, StopReason::Other("pause_turn".into()));
}

#[tokio::test]
async fn unknown_items_of_responses_are_kept_and_unknown_events_are_skipped() {
    let (wire, (chat, mock)) = (Wire::Responses, Chat::new(Wire::Responses).await);
    let item = json!({"type": "compaction", "id": "cmp", "encrypted_content": "abc"});
    let odd = wire.frame(&json!({"type": "response.shell_call_output_content.delta", "delta": {"stdout": "x"}}));
    let whole = completed(json!([{"type": "message", "content": [{"text": "a"}]}, item]));
    mock.play([Reply { body: [odd.into_bytes(), whole.body.clone()].concat(), ..whole }, wire.text("b")]);
    assert_eq!(chat.ask("one").await.text, "a");
    chat.ask("two").await;
    assert_eq!(mock.last().json["input"][2], item);
}

#[tokio::test]
async fn gemini_is_asked_for_the_rest_of_an_answer_that_it_hands_over_in_parts() {
    let (wire, (chat, mock)) = (Wire::Gemini, Chat::new(Wire::Gemini).await);
    let part = json!({"content": {"parts": [{"text": "First, "}]}, "finishReason": "CONTINUATION", "continuationToken": "dG9r"});
    let usage = json!({"promptTokenCount": 11, "candidatesTokenCount": 2});
    mock.play([wire.events(&[json!({"candidates": [part], "usageMetadata": usage})]), wire.text("second.")]);
    let turn = chat.ask("hi").await;
    assert_eq!((&*turn.text, turn.outcome.stop_reason), ("First, second.", StopReason::EndTurn));
    assert_eq!(turn.outcome.usage, Some(Usage::new(22, 9)));
    assert_eq!(mock.last().json, with(mock.requests()[0].json.clone(), json!({"continuationToken": "dG9r"})));
}

#[tokio::test]
async fn an_older_model_gets_its_effort_as_a_budget() {
    for (wire, refusal, place) in [
        (Wire::Anthropic, "adaptive thinking is not supported on this model", "/thinking/budget_tokens"),
        (
            Wire::Gemini,
            "Thinking level is not supported for this model.",
            "/generationConfig/thinkingConfig/thinkingBudget",
        ),
    ] {
        let (chat, mock) = Chat::with(wire, json!({"defaults": {"effort": "medium"}})).await;
        mock.play([Reply::error(400, refusal), wire.text("ok"), wire.text("ok")]);
        for _ in 0..2 {
            assert_eq!(chat.ask("hi").await.outcome.warnings, [""; 0]);
            assert_eq!(mock.last().json.pointer(place), Some(&json!(4096)));
        }
    }
}
