//! Conversations that outgrow the model's context.

use callboard::{ErrorKind, Event, StopReason, store::SqliteStore};

use super::{
    service::{Move, SUMMARY, Service, reader},
    *,
};

for_each_format!(
    a_conversation_ten_times_the_context_goes_on_with_one_request_a_turn,
    a_result_larger_than_the_context_is_cut,
    a_turn_whose_own_rounds_outgrow_the_context_goes_on,
    a_prompt_that_can_never_fit_fails_and_costs_the_history_nothing,
);

const WINDOW: u64 = 4000;
const RULE: &str = "Always answer in Latin.";

async fn small(wire: Wire) -> Service {
    let service = Service::start(wire).await;
    service.state().window = Some(WINDOW);
    service
}

/// A prompt of 250 tokens.
fn long(n: usize) -> Prompt {
    Prompt::new(format!("turn {n}: {}", "word ".repeat(200)))
}

async fn a_conversation_ten_times_the_context_goes_on_with_one_request_a_turn(wire: Wire) {
    const TURNS: usize = 160;
    let service = small(wire).await;
    let prices = json!({"m": {"inputPerMillion": 1e6, "outputPerMillion": 0}});
    let chat =
        Chat::start(builder(json!({"providers": {"p": service.provider(json!({}))}, "prices": prices})).await).await;
    let mut cost = chat.ask(RULE).await.outcome.cost_usd.unwrap();
    for n in 1..TURNS {
        let turn = chat.ask(long(n)).await;
        assert!(turn.text == "ok" && service.mock.last().raw.contains(RULE), "turn {n}");
        cost += turn.outcome.cost_usd.unwrap();
    }
    let journal = chat.runtime.journal(&chat.session, 0, 10_000).await.unwrap();
    assert_eq!(journal.iter().filter(|entry| matches!(entry.event, Event::Accepted(_))).count(), TURNS);
    assert!(service.mock.last().raw.contains(SUMMARY));
    let state = service.state();
    // The one refusal is how the size of the context is found out.
    assert_eq!((state.answers, state.refused, cost), (TURNS, 1, state.input as f64));
    assert!((1..TURNS / 3).contains(&state.summaries), "{} summaries", state.summaries);
}

async fn a_result_larger_than_the_context_is_cut(wire: Wire) {
    let service = small(wire).await;
    let chat = Chat::served(&service, json!({}), json!({})).await;
    service.state().plan.push_back(Move::Call(vec![json!({"bytes": 90_000}), json!({"bytes": 3})]));
    let turn = chat.ask(RULE).await;
    assert_warns(&turn, "results of its tools were left out or cut");
    let lines = wire.conversation(&service.mock.last());
    assert!(lines[3].starts_with("result: start x") && lines[3].ends_with("x end") && lines[3].contains("were cut"));
    assert_eq!((&*turn.text, &*lines[4]), ("ok", "result: start xxx end"));
    assert!(json!(chat.runtime.journal(&chat.session, 0, 100).await.unwrap()).to_string().len() > 90_000);
}

async fn a_turn_whose_own_rounds_outgrow_the_context_goes_on(wire: Wire) {
    let service = small(wire).await;
    let chat = Chat::served(&service, json!({"contextTokens": WINDOW}), json!({"maxToolRounds": 100})).await;
    service.state().plan = vec![Move::Call(vec![json!({"bytes": 1500})]); 100].into();
    assert_eq!(chat.ask(RULE).await.outcome.stop_reason, StopReason::EndTurn);
    assert!(service.mock.last().raw.contains(RULE));
    chat.ask("and now?").await;
    let state = service.state();
    assert_eq!((state.answers, state.refused), (102, 0));
}

async fn a_prompt_that_can_never_fit_fails_and_costs_the_history_nothing(wire: Wire) {
    let service = small(wire).await;
    let chat = Chat::served(&service, json!({}), json!({})).await;
    for n in 0..5 {
        chat.ask(long(n)).await;
    }
    assert_error(&chat.fail("word ".repeat(9000).as_str()).await.0, ErrorKind::Upstream, "too_large", false);
    assert_eq!(chat.ask("next").await.outcome.warnings, [""; 0]);
    assert_eq!(wire.conversation(&service.mock.last()).len(), 11);
}

#[tokio::test]
async fn a_size_that_the_service_states_is_asked_for_once_and_never_passed() {
    for wire in [Wire::Chat, Wire::Anthropic, Wire::Gemini] {
        let service = Service::start(wire).await;
        service.state().window = Some(12_000);
        service.state().states_window = true;
        let chat = Chat::served(&service, json!({}), json!({})).await;
        for _ in 0..20 {
            chat.ask("word ".repeat(800).as_str()).await;
        }
        let lookups = service.mock.requests().iter().filter(|request| request.line.starts_with("GET")).count();
        let state = service.state();
        assert!((lookups, state.refused) == (1, 0) && state.summaries > 0, "{wire:?}: {lookups}, {}", state.refused);
    }
}

#[tokio::test]
async fn the_table_gives_the_size_of_a_known_model() {
    let service = Service::start(Wire::Chat).await;
    let chat = Chat::served(&service, json!({"models": ["gpt-4"]}), json!({})).await;
    service.state().window = Some(8192);
    for n in 0..40 {
        chat.ask(long(n)).await;
    }
    let state = service.state();
    assert!(state.refused == 0 && state.summaries > 0);
}

#[tokio::test]
async fn with_drop_no_summary_is_paid_for() {
    let service = small(Wire::Chat).await;
    let chat = Chat::served(&service, json!({"contextTokens": WINDOW}), json!({"compaction": "drop"})).await;
    for n in 0..30 {
        chat.ask(long(n)).await;
    }
    assert_eq!(service.mock.requests().len(), 30);
    assert!(!service.mock.last().raw.contains("turn 0:"));
}

#[tokio::test]
async fn a_summary_that_fails_does_not_fail_the_turn_and_is_made_later() {
    let service = small(Wire::Chat).await;
    let chat = Chat::served(&service, json!({"contextTokens": 2000}), json!({})).await;
    service.state().fails_summaries = true;
    for n in 0..7 {
        chat.ask(long(n)).await;
    }
    assert_warns(&chat.ask(long(7)).await, "their summary failed");
    service.state().fails_summaries = false;
    assert_warns(&chat.ask(long(8)).await, "replaced by a summary");
    let is_summarised = |n: usize| {
        let has_it = |request: &mock::Request| request.raw.contains(&format!("User: turn {n}:"));
        service.mock.requests().iter().rev().take(4).any(has_it)
    };
    assert!(is_summarised(1) && service.mock.last().raw.contains(SUMMARY));
}

#[tokio::test]
async fn another_process_goes_on_from_the_same_bytes() {
    let (service, folder) = (small(Wire::Anthropic).await, tempfile::tempdir().unwrap());
    let stored = async || {
        let store = SqliteStore::open(folder.path().join("store.db")).await.unwrap();
        builder(json!({"providers": {"p": service.provider(json!({}))}})).await.store(store).tool(reader())
    };
    let chat = Chat::start(stored().await).await;
    while service.state().summaries == 0 {
        service.state().plan.push_back(Move::Call(vec![json!({"bytes": 500})]));
        chat.ask(long(0)).await;
    }
    chat.runtime.shutdown(Default::default()).await;
    let (before, sent) =
        (service.mock.last().json["messages"].as_array().unwrap().clone(), service.mock.requests().len());

    let runtime = stored().await.start().await.unwrap();
    Chat { runtime, session: chat.session }.ask("next").await;
    assert!(service.mock.last().json["messages"].as_array().unwrap().starts_with(&before));
    assert_eq!(service.mock.requests().len(), sent + 1);
}

#[tokio::test]
async fn a_request_above_the_limit_for_a_minute_is_shortened_and_not_waited_for() {
    let service = Service::start(Wire::Chat).await;
    let chat = Chat::served(&service, json!({}), json!({})).await;
    for n in 0..10 {
        chat.ask(long(n)).await;
    }
    service
        .mock
        .play([Reply::error(429, "Request too large for m on tokens per min (TPM): Limit 2000, Requested 2900.")]);
    assert_warns(&chat.ask(long(10)).await, "replaced by a summary");
    assert!(service.mock.last().raw.len() < 8000);
}
