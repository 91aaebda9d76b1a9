//! The provider actor's limit, back-off and breaker, and an agent's fallback.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use callboard::{
    AgentStatus, BackendState, ErrorKind, JsonObject, Result, StopReason, async_trait,
    providers::{About, Answer, ModelRequest, Provider, ProviderSettings},
};
use tokio::{sync::Semaphore, time::Instant};

use super::*;
use crate::support::until;

const WIRE: Wire = Wire::Chat;

async fn queued(runtime: &Runtime) -> usize {
    runtime.health().await.unwrap().providers[0].queued
}

#[tokio::test]
async fn calls_past_the_limit_wait_and_a_cancelled_one_gives_up_its_place() {
    let ((Chat { runtime, .. }, mock), gate) =
        (Chat::with(WIRE, json!({"maxConcurrent": 2})).await, Arc::new(Semaphore::new(0)));
    mock.play(vec![Reply { gate: Some(gate.clone()), ..WIRE.text("ok") }; 4]);
    let mut turns = Vec::new();
    for n in 1..=5usize {
        turns.push(runtime.submit_task("assistant", n.to_string().as_str()).await.unwrap());
        until(async || (mock.requests().len(), queued(&runtime).await) == (n.min(2), n.saturating_sub(2))).await;
    }
    let cancelled = turns.remove(2);
    cancelled.cancel().await.unwrap();
    soon(cancelled.finished()).await.unwrap();
    gate.add_permits(4);
    for turn in turns {
        assert_eq!(soon(turn.finished()).await.unwrap().text, "ok");
    }
    let mut asked: Vec<_> = mock.requests().iter().flat_map(|request| WIRE.conversation(request)).collect();
    asked.sort();
    assert_eq!(asked, ["user: 1", "user: 2", "user: 4", "user: 5"]);
}

#[tokio::test]
async fn retries_end_at_max_retries_and_obey_the_services_verdict() {
    let (chat, mock) = Chat::with(WIRE, json!({"maxRetries": 2})).await;
    let busy = |status| Reply::error(status, "busy").header("retry-after-ms", 20);
    mock.play([busy(429), busy(503), WIRE.text("third time"), busy(500), busy(500), busy(500)]);
    assert_eq!(chat.ask("one").await.text, "third time");
    assert_error(&chat.fail("two").await.0, ErrorKind::Upstream, "provider_error", true);
    mock.play([busy(500).header("x-should-retry", false)]);
    assert_error(&chat.fail("three").await.0, ErrorKind::Upstream, "provider_error", false);
    assert_eq!(mock.requests().len(), 7);
}

#[tokio::test]
async fn a_long_pause_fails_callers_at_once_and_says_how_long() {
    let (chat, mock) = Chat::with(WIRE, json!({"maxRetries": 2})).await;
    mock.play([Reply::error(429, "slow down").header("retry-after", 900)]);
    for _ in 0..2 {
        let (error, _) = chat.fail("hi").await;
        assert_error(&error, ErrorKind::Upstream, "rate_limited", true);
        assert!(error.message().contains("try again in "), "{error}");
    }
    assert_eq!(mock.requests().len(), 1);
}

async fn pair(fallback: Value) -> (Chat, Mock, Mock) {
    let (first, second) = (Mock::start().await, Mock::start().await);
    let providers = json!({"a": provider(WIRE, &first, json!({})), "b": provider(Wire::Anthropic, &second, json!({"models": ["b1"]}))});
    let config = json!({"providers": providers, "agents": {"assistant": {"providers": ["a"], "fallback": fallback}}});
    (Chat::start(builder(config).await.tool(weather())).await, first, second)
}

#[tokio::test]
async fn a_fallback_takes_over_in_mid_turn_and_the_turn_says_so() {
    let (chat, first, second) = pair(json!(["a", "b"])).await;
    let call = || Said::default().call("weather", json!({"city": "Oslo"}));
    first.play([WIRE.says(call()), Reply::error(503, "down")]);
    second.play([Wire::Anthropic.says(call()), Wire::Anthropic.text("from b")]);
    let turn = chat
        .ask(prompt(json!({"runtimeParams": {"model": "m", "maxTokens": 9, "providerSpecific": {"seed": 1}}})))
        .await;

    assert_eq!(
        (turn.text.as_str(), turn.outcome.provider.as_deref(), turn.outcome.model.as_deref()),
        ("from b", Some("b"), Some("b1"))
    );
    assert_warns(&turn, "provider \"b\" took over, because provider \"a\" failed (HTTP 503)");
    let request = second.last();
    assert_eq!((first.requests().len(), Wire::Anthropic.conversation(&request).len()), (2, 5));
    assert_eq!((&request.json["max_tokens"], request.json.get("seed")), (&json!(9), None));
}

#[tokio::test]
async fn a_fallback_may_be_another_model_of_the_same_provider() {
    let (chat, first, _) = pair(json!([{"provider": "a", "model": "small"}])).await;
    first.play([Reply::error(503, "down"), WIRE.text("ok")]);
    assert_eq!(chat.ask("hi").await.outcome.model.as_deref(), Some("small"));
}

#[tokio::test]
async fn a_fallback_takes_over_on_spent_credit_and_a_retired_model() {
    let (chat, first, second) = pair(json!(["b"])).await;
    let coded = |status, code| Reply::new(status, json!({"error": {"message": "no", "code": code}}));
    for reply in [coded(429, "insufficient_quota"), coded(404, "model_not_found"), coded(400, "model_decommissioned")] {
        first.play([reply]);
        second.play([Wire::Anthropic.text("from b")]);
        assert_warns(&chat.ask("hi").await, "took over");
    }
}

#[tokio::test]
async fn no_fallback_repeats_text_or_hides_a_bad_key() {
    let (chat, first, second) = pair(json!(["b"])).await;
    first.play([Reply::new(200, WIRE.unfinished()), Reply::error(401, "wrong key")]);
    assert_eq!(chat.fail("one").await.1, "partial ");
    assert_eq!(chat.fail("two").await.0.kind(), ErrorKind::Auth);
    assert_eq!(second.connections(), 0);
}

/// A provider that fails on demand and needs no socket, so that the clock can be paused.
#[derive(Clone, Default)]
struct Flaky(Arc<Mutex<Vec<Instant>>>);

impl Flaky {
    async fn start() -> (Chat, Self) {
        let (flaky, mut settings) = (Self::default(), ProviderSettings::default().with_model("m"));
        settings.max_retries = 0;
        let builder = Runtime::builder().provider("p", flaky.clone(), settings);
        (Chat::start(builder.model_agent("assistant", Default::default())).await, flaky)
    }

    /// When each call began.
    fn calls(&self) -> Vec<Instant> {
        self.0.lock().unwrap().clone()
    }
}

#[async_trait]
impl Provider for Flaky {
    type Options = JsonObject;

    fn about(&self) -> About {
        About::new("flaky")
    }

    async fn complete(&self, request: &ModelRequest<'_>, _: Self::Options, answer: &mut Answer) -> Result<StopReason> {
        self.0.lock().unwrap().push(Instant::now());
        match request.input.prompt.as_str() {
            "fail" => return Err(Error::new(ErrorKind::Transport, "connection_failed", "no route")),
            "throttle" => {
                answer.retry_after(Duration::from_secs(3));
                return Err(Error::new(ErrorKind::Upstream, "rate_limited", "slow down").retryable(true));
            }
            "ramble" => {
                answer.write("well");
                std::future::pending().await
            }
            _ => answer.write("ok"),
        }
        Ok(Default::default())
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_holds_back_every_caller() {
    let (chat, flaky) = Flaky::start().await;
    assert_error(&chat.fail("throttle").await.0, ErrorKind::Upstream, "rate_limited", true);
    Chat::open(chat.runtime.clone()).await.ask("from another session").await;
    assert_eq!(flaky.calls()[1] - flaky.calls()[0], Duration::from_secs(3));
}

#[tokio::test(start_paused = true)]
async fn the_circuit_opens_after_repeated_failures_and_closes_when_a_trial_begins_to_answer() {
    let (chat, flaky) = Flaky::start().await;
    let state = async || chat.runtime.health().await.unwrap().providers[0].state;
    for _ in 0..8 {
        assert_eq!(chat.fail("fail").await.0.reason(), "connection_failed");
    }
    let (error, _) = chat.fail("hi").await;
    assert_error(&error, ErrorKind::Transport, "circuit_open", true);
    assert!(error.message().contains("no route"), "{error}");
    assert_eq!((flaky.calls().len(), state().await), (8, BackendState::Unavailable));
    assert_eq!(chat.runtime.agents(Some("chat"), false).await.unwrap()[0].status, AgentStatus::Unavailable);

    until(async || state().await == BackendState::Idle).await;
    let _trial = chat.runtime.submit_task("assistant", "ramble").await.unwrap();
    until(async || flaky.calls().len() == 9).await;
    // The paused clock moves only when everything waits for a timer.
    let asked = Instant::now();
    assert_eq!(chat.ask("hi").await.text, "ok");
    assert_eq!(flaky.calls()[9], asked, "the call waited for a trial that had begun to answer");
    until(async || state().await == BackendState::Ready).await;
}
