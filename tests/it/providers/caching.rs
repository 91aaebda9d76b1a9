//! How much of a long session's input comes from a cache. `benches/run caching` prints the figures.

use callboard::Usage;

use super::{
    service::{Move, Service},
    *,
};

const CACHING: [Wire; 4] = [Wire::Chat, Wire::Responses, Wire::Anthropic, Wire::Gemini];

/// Takes `turns` with prompts of `bytes`, each with `rounds` of `calls`, and gives the share of cache reads.
async fn share(wire: Wire, [turns, bytes]: [usize; 2], [rounds, calls]: [usize; 2]) -> f64 {
    let service = Service::start(wire).await;
    let chat = Chat::served(&service, json!({}), json!({"systemPrompt": "Work with care. ".repeat(125)})).await;
    let mut usage = Usage::default();
    for turn in 0..turns {
        service.state().plan = vec![Move::Call(vec![json!({"bytes": 2000 / calls}); calls]); rounds].into();
        usage += chat.ask(format!("{turn} {}", "p".repeat(bytes)).as_str()).await.outcome.usage.unwrap();
    }
    let state = service.state();
    assert_eq!((usage.input_tokens, usage.cached_input_tokens), (state.input, state.cached), "{wire:?}");
    assert_eq!((state.answers, state.refused), (turns * (rounds + 1), 0), "{wire:?}");
    usage.cached_input_tokens as f64 / usage.input_tokens as f64
}

#[tokio::test]
#[allow(clippy::print_stdout)]
async fn nine_tenths_of_a_long_sessions_input_is_read_from_the_cache() {
    println!("| Format | 25 rounds of one call | 25 rounds of 16 calls | 100 turns |\n|---|--:|--:|--:|");
    for wire in CACHING {
        let shares = [
            share(wire, [1, 400], [25, 1]).await,
            share(wire, [1, 400], [25, 16]).await,
            share(wire, [100, 400], [0, 1]).await,
        ];
        println!("| `{}` | {} |", wire.name(), shares.map(|share| format!("{:.1}%", share * 100.0)).join(" | "));
        assert!(shares.iter().all(|share| *share >= 0.9), "{wire:?}: {shares:?}");
    }
}

#[tokio::test]
async fn sessions_share_the_cache_of_a_long_system_prompt_at_anthropic() {
    let service = Service::start(Wire::Anthropic).await;
    let chat = Chat::served(&service, json!({}), json!({"systemPrompt": "Work with care. ".repeat(500)})).await;
    chat.ask("one").await;
    let usage = Chat::open(chat.runtime.clone()).await.ask("two").await.outcome.usage.unwrap();
    assert!(usage.cached_input_tokens > 2000, "{usage:?}");
}

#[tokio::test]
async fn caching_is_asked_for_in_the_way_that_a_server_takes_or_not_at_all() {
    let (wire, (chat, mock)) = (Wire::Anthropic, Chat::new(Wire::Anthropic).await);
    let refusal = || Reply::error(400, "cache_control: Extra inputs are not permitted");
    let marks =
        || ["/cache_control", "/messages/0/content/0/cache_control"].map(|at| mock.last().json.pointer(at).is_some());
    let ask = async |options: Value| {
        let fields = prompt(json!({"runtimeParams": {"providerSpecific": options}}));
        assert_eq!(chat.runtime.delegate("assistant", fields).await.unwrap().outcome.warnings, [""; 0]);
        marks()
    };
    mock.play([wire.text("ok"), wire.text("ok"), refusal(), wire.text("ok"), refusal(), wire.text("ok")]);
    assert_eq!(ask(json!({})).await, [true, false]);
    assert_eq!(ask(json!({"cache_control": null})).await, [false, false]);
    assert_eq!(ask(json!({})).await, [false, true]);
    assert_eq!(ask(json!({})).await, [false, false]);
}

#[tokio::test]
async fn chat_completions_gets_the_caching_fields_of_the_models_maker() {
    let (chat, mock) = Chat::new(Wire::Chat).await;
    let other = Chat::open(chat.runtime.clone()).await;
    let sent = async |chat: &Chat, model: &str| {
        mock.play([Wire::Chat.text("ok")]);
        chat.ask(prompt(json!({"runtimeParams": {"model": model}}))).await;
        ["prompt_cache_key", "cache_control"].map(|key| mock.last().json[key].clone())
    };
    assert_eq!(sent(&chat, "qwen").await, [Value::Null, Value::Null]);
    assert_eq!(sent(&chat, "anthropic/claude-x").await, [Value::Null, json!({"type": "ephemeral"})]);
    let [key, _] = sent(&chat, "gpt-x").await;
    assert!(key.is_string() && sent(&chat, "gpt-x").await[0] == key && sent(&other, "gpt-x").await[0] != key);
    assert!(!mock.last().raw.contains(other.session.as_str()));
}
