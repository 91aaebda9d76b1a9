//! The provider actor as the owner of its calls: panics, its own death, cancels, and who gets a slot.

use std::sync::{Arc, Mutex};

use callboard::{
    BackendState, BackendStatus, Caller, ErrorKind, Result, StopReason, TurnHandle, Usage, async_trait,
    providers::{About, Answer, ModelRequest, Provider, ProviderSettings},
    workflows::FanOut,
};
use ractor::ActorCell;
use tokio::sync::Semaphore;

use super::*;
use crate::support::{supervisor, until};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoOptions {}

/// Reports usage and some text, and then holds each call until the test lets one go.
#[derive(Clone)]
struct Puppet {
    panics_in: &'static str,
    asked: Arc<Mutex<Vec<String>>>,
    /// Each call under way holds a clone.
    line: Arc<()>,
    go: Arc<Semaphore>,
}

impl Puppet {
    fn new(panics_in: &'static str) -> Self {
        Self { panics_in, asked: Arc::default(), line: Arc::default(), go: Arc::new(Semaphore::new(0)) }
    }

    fn reach(&self, place: &str) {
        assert!(self.panics_in != place, "a bug in {place}");
    }

    fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }

    /// The test and the runtime each hold a puppet too.
    fn under_way(&self) -> usize {
        Arc::strong_count(&self.line) - 2
    }

    async fn start(&self, slots: usize) -> Chat {
        let builder = Runtime::builder().provider("p", self.clone(), settings(slots));
        Chat::start(builder.model_agent("assistant", Default::default())).await
    }
}

#[async_trait]
impl Provider for Puppet {
    type Options = NoOptions;

    fn about(&self) -> About {
        About::new("puppet")
    }

    async fn complete(&self, request: &ModelRequest<'_>, _: NoOptions, answer: &mut Answer) -> Result<StopReason> {
        let _line = self.line.clone();
        self.asked.lock().unwrap().push(request.input.prompt.clone());
        if request.input.prompt == "keyless" {
            return Err(Error::config("there is no key"));
        }
        answer.usage(Usage::new(11, 7));
        self.reach("complete");
        answer.write("so far");
        self.reach("the stream");
        self.go.acquire().await.unwrap().forget();
        Ok(StopReason::EndTurn)
    }

    async fn models(&self) -> Result<Vec<String>> {
        self.reach("models");
        Ok(Vec::new())
    }

    async fn default_model(&self) -> Result<Option<String>> {
        self.reach("default_model");
        Ok(Some("m".into()))
    }

    async fn context_tokens(&self, _: &str) -> Option<u64> {
        self.reach("context_tokens");
        None
    }
}

fn settings(slots: usize) -> ProviderSettings {
    let mut settings = ProviderSettings::default();
    settings.max_concurrent = slots;
    settings
}

async fn health(runtime: &Runtime) -> BackendStatus {
    runtime.health().await.unwrap().providers.remove(0)
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_always_panics_is_never_ready_and_becomes_unavailable() {
    for place in ["complete", "the stream", "default_model", "context_tokens"] {
        let chat = Puppet::new(place).start(1).await;
        // Eight failures open the circuit, and a failed trial opens it again.
        for failures in [8, 1] {
            for _ in 0..failures {
                until(async || health(&chat.runtime).await.state == BackendState::Idle).await;
                assert_error(&chat.fail("hi").await.0, ErrorKind::Internal, "panic", false);
                let health = health(&chat.runtime).await;
                assert_ne!(health.state, BackendState::Ready, "{place}");
                assert_eq!(health.last_error, Some(format!("the provider panicked: a bug in {place}")));
            }
            let health = health(&chat.runtime).await;
            assert_eq!((health.state, health.restarts), (BackendState::Unavailable, 0), "{place}");
            assert_eq!(chat.fail("hi").await.0.reason(), "circuit_open", "{place}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_panics_counts_but_cannot_keep_the_circuit_open() {
    let puppet = Puppet::new("models");
    let chat = puppet.start(1).await;
    let check = async || {
        assert_eq!(chat.runtime.check_provider("p").await.unwrap_err().reason(), "panic");
        health(&chat.runtime).await.state
    };
    puppet.go.add_permits(2);
    chat.ask("hi").await;
    assert_eq!(health(&chat.runtime).await.state, BackendState::Ready);
    for _ in 0..7 {
        assert_eq!(check().await, BackendState::Idle);
    }
    assert_eq!(check().await, BackendState::Unavailable);
    until(async || check().await == BackendState::Idle).await;
    assert_eq!(chat.ask("hi").await.text, "so far");
}

#[tokio::test(start_paused = true)]
async fn what_never_reached_the_service_is_no_sign_of_health() {
    let chat = Puppet::new("complete").start(1).await;
    let mistakes = async || {
        let unfit = prompt(json!({"runtimeParams": {"providerSpecific": {"unknown": 1}}}));
        assert_eq!(chat.fail(unfit).await.0.reason(), "invalid_arguments");
        assert_eq!(chat.fail("keyless").await.0.reason(), "invalid_config");
        assert_warns(&chat.ask(prompt(json!({"budget": {"maxTokens": 1}}))).await, "the model was not asked");
        chat.runtime.check_provider("p").await.unwrap();
        assert_eq!(health(&chat.runtime).await.state, BackendState::Idle);
    };
    // They neither break a run of failures nor pass as a trial.
    for failures in [8, 1] {
        until(async || health(&chat.runtime).await.state == BackendState::Idle).await;
        for _ in 0..failures {
            mistakes().await;
            assert_eq!(chat.fail("hi").await.0.reason(), "panic");
        }
        assert_eq!(health(&chat.runtime).await.state, BackendState::Unavailable);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_drops_the_call_keeps_its_usage_and_frees_its_slot() {
    let puppet = Puppet::new("");
    let Chat { runtime, .. } = puppet.start(1).await;
    let first = runtime.submit_task("assistant", "first").await.unwrap();
    until(async || puppet.under_way() == 1).await;
    let _second = runtime.submit_task("assistant", "second").await.unwrap();
    first.cancel().await.unwrap();
    let TurnView { outcome, text, .. } = soon(first.finished()).await.unwrap();
    assert_eq!((outcome.stop_reason, &*text), (StopReason::Cancelled, "so far"));
    assert_eq!(outcome.usage, Some(Usage::new(11, 7)));
    until(async || puppet.asked() == ["first", "second"] && puppet.under_way() == 1).await;
}

fn descendants(actor: &ActorCell) -> Vec<ActorCell> {
    actor.get_children().into_iter().flat_map(|child| descendants(&child).into_iter().chain([child])).collect()
}

#[tokio::test(start_paused = true)]
async fn the_end_of_the_actor_ends_its_calls_and_the_next_one_serves() {
    for end in [ActorCell::kill, |actor: &ActorCell| actor.stop(None)] {
        let (puppet, host) = (Puppet::new(""), supervisor().await);
        let runtime = Runtime::builder().supervisor(host.get_cell()).start().await.unwrap();
        // Actors have no names, so the provider's is known by being the new one.
        let others = descendants(&host);
        let newcomer = || descendants(&host).into_iter().find(|actor| !others.contains(actor));
        runtime.add_provider("p", puppet.clone(), settings(2)).unwrap();
        runtime.add_model_agent("assistant", Default::default()).unwrap();
        until(async || newcomer().is_some()).await;
        let (actor, mut turns) = (newcomer().unwrap(), Vec::new());
        for n in 1..=3 {
            turns.push(runtime.submit_task("assistant", "hi").await.unwrap());
            until(async || puppet.under_way() + health(&runtime).await.queued == n).await;
        }

        end(&actor);
        let running = ("so far", Some(Usage::new(11, 7)));
        for (turn, kept) in turns.iter().zip([running, running, ("", None)]) {
            let error = soon(turn.finished()).await.and_then(TurnView::into_result).unwrap_err();
            assert_error(&error, ErrorKind::Transport, "unavailable", true);
            assert!(error.message().contains("provider \"p\" was stopped"), "{error}");
            let turn = runtime.status(turn.session_id(), Default::default()).await.unwrap().turn.unwrap();
            assert_eq!((&*turn.text, turn.outcome.usage), kept);
        }
        assert_eq!((puppet.under_way(), puppet.asked().len()), (0, 2));

        puppet.go.add_permits(1);
        assert_eq!(soon(runtime.delegate("assistant", "again")).await.unwrap().text, "so far");
        let health = health(&runtime).await;
        assert_eq!((health.state, health.restarts, health.queued), (BackendState::Ready, 1, 0));
    }
}

/// How many calls start ahead of one that `caller` makes behind five of Ann's fan-outs.
async fn calls_ahead_of(caller: &str, slots: usize) -> usize {
    let puppet = Puppet::new("");
    let Chat { runtime, .. } = puppet.start(slots).await;
    let (ann, mut turns) = (runtime.as_caller(Caller::named("ann")), Vec::<TurnHandle>::new());
    for _ in 0..5 {
        turns.push(ann.submit_fanout(FanOut::new(["assistant"; 64]), "large").await.unwrap());
    }
    until(async || health(&runtime).await.queued == 320 - slots).await;
    turns.push(runtime.as_caller(Caller::named(caller)).submit_task("assistant", "small").await.unwrap());
    until(async || health(&runtime).await.queued == 321 - slots).await;

    puppet.go.add_permits(321);
    for turn in turns {
        soon(turn.finished()).await.unwrap().into_result().unwrap();
    }
    let asked = puppet.asked();
    assert_eq!(asked.len(), 321);
    asked.iter().position(|prompt| prompt == "small").unwrap() - slots
}

#[tokio::test(start_paused = true)]
async fn a_call_behind_large_fan_outs_waits_for_one_call_of_each_at_most() {
    for slots in [1, 8, 64] {
        assert_eq!(calls_ahead_of("bob", slots).await, 0, "another caller, {slots} slots");
        let ahead = calls_ahead_of("ann", slots).await;
        assert!(ahead <= 5, "the same caller, {slots} slots: {ahead}");
    }
}
