//! What a turn costs. The figures of the table are those of `genai-prices` 0.2.1.

use callboard::{StopReason, Usage};

use super::*;
use crate::support::Home;

/// An answer to 10,000 tokens, of which 6,000 were read from a cache and `written` were put there.
fn cached(wire: Wire, written: u64) -> Reply {
    wire.says(Said { input: Some([10_000, 6000, written]), ..Said::text("ok") })
}

#[track_caller]
fn assert_costs(turn: &TurnView, millionths: f64) {
    let cost = turn.outcome.cost_usd.expect("there is no cost");
    assert!((cost * 1e6 - millionths).abs() < 1e-6, "{cost}");
}

#[tokio::test]
async fn a_known_model_has_its_price_behind_a_proxy_with_cache_rates_of_their_own() {
    let claude = 3000.0 * 3.0 + 6000.0 * 0.3 + 1000.0 * 3.75 + 7.0 * 15.0;
    for (wire, model, written, cost) in [
        (Wire::Anthropic, "claude-sonnet-4-5", 1000, claude),
        (Wire::Chat, "anthropic/claude-sonnet-4-5", 1000, claude),
        (Wire::Chat, "gpt-4o", 0, 4000.0 * 2.5 + 6000.0 * 1.25 + 7.0 * 10.0),
        (Wire::Responses, "gpt-4o", 0, 4000.0 * 2.5 + 6000.0 * 1.25 + 7.0 * 10.0),
        (Wire::Gemini, "gemini-2.5-pro", 0, 4000.0 * 1.25 + 6000.0 * 0.125 + 7.0 * 10.0),
    ] {
        let (chat, mock) = Chat::with(wire, json!({"models": [model]})).await;
        mock.play([cached(wire, written)]);
        let turn = chat.ask("hi").await;
        assert_eq!(turn.outcome.usage, Some(Usage::new(10_000, 7).with_cache(6000, written)));
        assert_costs(&turn, cost);
    }
}

#[tokio::test]
async fn the_config_wins_over_the_service_and_the_service_over_the_table() {
    let mock = Mock::start().await;
    let price =
        json!({"inputPerMillion": 2, "outputPerMillion": 1, "cacheReadPerMillion": 0.5, "cacheWritePerMillion": 4});
    let providers = json!({"p": provider(Wire::Chat, &mock, json!({}))});
    let chat = Chat::start(builder(json!({"providers": providers, "prices": {"gpt-4o-mini": price}})).await).await;
    let details = json!({"cached_tokens": 60, "cache_write_tokens": 10});
    for (model, served, charged, cost) in [
        ("gpt-4o-mini", "gpt-4o-mini", Some(0.5), 30.0 * 2.0 + 60.0 * 0.5 + 10.0 * 4.0),
        ("gpt-4o", "gpt-4o", Some(0.5), 500_000.0),
        ("our-deployment", "gpt-4o-2024-11-20", None, 40.0 * 2.5 + 60.0 * 1.25),
    ] {
        let usage = json!({"prompt_tokens": 100, "prompt_tokens_details": details, "cost": charged});
        mock.play([
            Wire::Chat.events(&[json!({"model": served, "choices": [{"finish_reason": "stop"}], "usage": usage})])
        ]);
        assert_costs(&chat.ask(prompt(json!({"runtimeParams": {"model": model}}))).await, cost);
    }
}

#[tokio::test]
async fn a_local_ollama_costs_nothing_and_an_unknown_model_has_no_cost() {
    let bounded = |model: &str| prompt(json!({"runtimeParams": {"model": model}, "budget": {"maxCostUsd": 1}}));
    let (chat, mock) = Chat::new(Wire::Ollama).await;
    mock.play([Wire::Ollama.text("ok"), Wire::Ollama.text("ok")]);
    let turn = chat.ask(bounded("deepseek-r1")).await;
    assert_eq!((turn.outcome.cost_usd, turn.outcome.warnings.len()), (Some(0.0), 0));
    let turn = chat.ask(bounded("unheard-of:cloud")).await;
    assert_eq!(turn.outcome.cost_usd, None);
    assert_warns(&turn, "maxCostUsd does not count");
}

#[tokio::test]
async fn a_budget_in_dollars_stops_a_tool_loop_with_no_prices_set() {
    let (wire, (chat, mock)) =
        (Wire::Anthropic, Chat::with(Wire::Anthropic, json!({"models": ["claude-sonnet-4-5"]})).await);
    chat.runtime.add_tool(weather()).unwrap();
    let call = Said { input: Some([100_000, 0, 0]), ..Said::default().call("weather", json!({"city": "Oslo"})) };
    mock.respond(
        move |request| if request.line.starts_with("GET") { Reply::error(404, "no") } else { wire.says(call.clone()) },
    );
    let turn = chat.ask(prompt(json!({"budget": {"maxCostUsd": 0.5}}))).await;
    assert_eq!(turn.outcome.stop_reason, StopReason::Budget);
    assert_costs(&turn, 2.0 * (100_000.0 * 3.0 + 7.0 * 15.0));
}

#[tokio::test]
async fn anthropics_long_cache_searches_and_compactions_are_paid_for() {
    let (wire, (chat, mock)) =
        (Wire::Anthropic, Chat::with(Wire::Anthropic, json!({"models": ["claude-sonnet-4-5"]})).await);
    let passes = json!([{"type": "compaction", "input_tokens": 1000, "output_tokens": 10}, {"type": "message", "input_tokens": 5}]);
    let usage = json!({"input_tokens": 5, "cache_creation_input_tokens": 100, "cache_creation": {"ephemeral_1h_input_tokens": 100},
        "server_tool_use": {"web_search_requests": 1}, "iterations": passes});
    mock.play([wire.events(&[json!({"type": "message_delta", "usage": usage}), json!({"type": "message_stop"})])]);
    assert_costs(&chat.ask("hi").await, 1005.0 * 3.0 + 100.0 * 6.0 + 10.0 * 15.0 + 10_000.0);
}

#[tokio::test]
async fn the_command_line_shows_the_cost() {
    let mock = Mock::start().await;
    let home = Home::new(json!({"providers": {"p": provider(Wire::Chat, &mock, json!({"models": ["gpt-4o"]}))}}));
    let printed = async |args| {
        String::from_utf8(soon(home.command(args).stdin(std::process::Stdio::null()).output()).await.unwrap().stdout)
            .unwrap()
    };
    mock.play([cached(Wire::Chat, 0)]);
    let turn: Value = serde_json::from_str(&printed(&["run", "hi", "--json"]).await).unwrap();
    assert!(turn["costUsd"].is_f64() && turn["usage"]["cachedInputTokens"] == 6000, "{turn}");
    let shown = printed(&["sessions", "show", "last"]).await;
    assert!(shown.contains("10000 tokens in (6000 cached), 7 out · $0.0176"), "{shown}");
}
