//! Damaged responses in all five formats, through a real connection and the whole turn.

#[path = "../../support/mutation.rs"]
mod mutation;

use callboard::{ErrorKind, StopReason, Usage};
use proptest::{prelude::*, sample::Index};

use super::*;

/// Names and values that some decoder acts on.
const WORDS: &str = "error message delta content text type index id name arguments usage refusal reasoning \
    reasoning_details extra_content tool_calls finish_reason stop length running permission cancelled function_call \
    output status failed incomplete response.completed response.failed response.output_item.done thinking \
    redacted_thinking signature tool_use input content_block_start content_block_stop message_stop thought \
    thoughtSignature promptFeedback MALFORMED_FUNCTION_CALL done [DONE] sk-test-0123456789";

fn samples(wire: Wire) -> Vec<String> {
    let calls = Said::text("Let mé see").signed("c2ln").call("weather", json!({"city": "京都"}));
    let unstreamed = match wire {
        Wire::Chat => json!({"choices": [{"finish_reason": "tool_calls", "message": {
            "content": [{"thinking": [{"text": "hmm"}]}, {"text": "So"}],
            "reasoning_details": [{"type": "a", "index": 0, "text": "x"}, {"type": "a", "index": 0, "text": "y"}],
            "tool_calls": [{"id": "a:1", "extra_content": {}, "function": {"name": "weather", "arguments": {"city": "Oslo"}}}],
        }}], "x_groq": {"usage": {"prompt_tokens": 1}}}),
        Wire::Responses => json!({"status": "completed", "output": [
            {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "c2ln"},
            {"type": "message", "content": [{"text": "So"}, {"refusal": "no"}]},
            {"type": "function_call", "call_id": "a", "name": "weather", "arguments": "{}"},
        ]}),
        Wire::Anthropic => {
            json!({"type": "message", "stop_reason": "tool_use", "usage": {"input_tokens": 1}, "content": [
                {"type": "redacted_thinking", "data": "x"},
                {"type": "text", "text": "So"},
                {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}},
            ]})
        }
        Wire::Gemini => json!({"promptFeedback": {}, "candidates": [{"finishReason": "STOP", "content": {"parts": [
            {"text": "So", "thoughtSignature": "c2ln"},
            {"inlineData": {}},
            {"functionCall": {"id": "a", "name": "weather"}},
        ]}}]}),
        Wire::Ollama => {
            json!({"done": true, "message": {"content": "So", "tool_calls": [{"id": "a", "function": {"name": "weather"}}]}})
        }
    };
    vec![
        wire.stream(&Said::text("Hello, Zoë \"🎭\"\n").signed("c2ln")),
        wire.stream(&calls.call("weather", json!({"city": "Tromsø"}))),
        wire.unfinished() + &wire.breakdown(&format!("overloaded for {KEY}")),
        format!("{unstreamed:#}"),
    ]
}

/// Takes a turn on `body`, sent in pieces of the size `piece`, and then one more on a sound answer.
async fn take(wire: Wire, body: &[u8], piece: usize) -> (String, StopReason, Option<Usage>, Option<String>) {
    let (chat, mock) = Chat::new(wire).await;
    chat.runtime.add_tool(weather()).unwrap();
    mock.play([Reply { status: 200, body: body.to_vec(), piece, ..Reply::default() }]);
    mock.play(std::iter::repeat_n(wire.text("Sound."), 2));
    let shown = String::from_utf8_lossy(body);

    let turn = soon(chat.runtime.submit(&chat.session, "one").await.unwrap().wait(None)).await.unwrap();
    assert!(turn.done && !matches!(turn.stop_reason, StopReason::Running | StopReason::Permission), "{shown}");
    if let Some(error) = &turn.failure {
        assert!(error.kind() != ErrorKind::Internal && !error.message().contains(KEY), "{error}\n{shown}");
        assert!(!error.message().contains(char::is_control), "{error:?}\n{shown}");
    }

    assert_eq!(chat.ask("two").await.text, "Sound.", "{shown}");

    chat.runtime.shutdown(std::time::Duration::ZERO).await;
    (turn.text, turn.outcome.stop_reason, turn.outcome.usage, turn.outcome.failure.map(|error| error.to_string()))
}

proptest! {
    #![proptest_config(mutation::config(150))]

    #[test]
    fn a_damaged_response_ends_its_turn_the_same_way_however_it_is_split_and_the_session_goes_on(
        wire in prop::sample::select(&Wire::ALL[..]),
        sample: Index,
        mutations in mutation::mutations(),
        piece in 1..200usize,
    ) {
        let words: Vec<_> = WORDS.split(' ').collect();
        let body = mutation::mutate(sample.get::<String>(&samples(wire)), &words, &mutations);
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (whole, split) = tokio.block_on(async { (take(wire, &body, 0).await, take(wire, &body, piece).await) });
        prop_assert_eq!(whole, split, "{}", String::from_utf8_lossy(&body));
    }
}
