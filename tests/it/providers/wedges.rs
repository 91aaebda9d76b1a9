//! Whatever has happened in a session, its next prompt is answered.

use callboard::{Attachment, StopReason};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::{
    service::{FORBIDDEN, Move, PICTURE, POISON, Service, reader},
    *,
};
use crate::support::until;

for_each_format!(
    a_prompt_that_a_filter_stopped_is_left_out_from_then_on,
    an_attachment_that_is_no_longer_taken_becomes_a_placeholder,
    a_cancelled_prompt_that_is_then_refused_costs_one_turn,
);

const WINDOW: u64 = 3000;

/// One turn, and what goes wrong in it.
#[derive(Clone, Debug)]
struct Step {
    wire: Wire,
    prompt: &'static str,
    /// How many bytes are added to the prompt.
    padding: usize,
    has_picture: bool,
    rounds: Vec<Move>,
    last: Move,
    /// From the next turn on, no service takes the pictures so far.
    pictures_die: bool,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let call = (select(&[0, 300, 3000, 40_000][..]), any::<bool>())
        .prop_map(|(bytes, picture)| json!({"bytes": bytes, "picture": picture}));
    let call = prop_oneof![5 => call, 1 => Just(json!({"bytes": "many"}))];
    let last = vec![Move::Say("fine"), Move::Say(""), Move::Say(" \n"), Move::Cut, Move::Mute, Move::Stall];
    let last = [last, [400, 401, 404, 413, 500].map(Move::Fail).into()].concat();
    let step = (
        select(&Wire::ALL[..]),
        select(&["hi", "hi", "hi", "hi", FORBIDDEN, POISON][..]),
        select(&[0, 0, 2000, 6000, 20_000][..]),
        any::<bool>(),
        vec(vec(call, 1..3).prop_map(Move::Call), 0..4),
        select(last),
        prop::bool::weighted(0.3),
    );
    // Eight failures in a row would open a provider's circuit.
    let step = step.prop_map(|(wire, prompt, padding, has_picture, rounds, last, pictures_die)| Step {
        wire,
        prompt,
        padding,
        has_picture,
        rounds,
        last,
        pictures_die,
    });
    vec(step, 1..8)
}

fn picture(data: &str) -> Attachment {
    Attachment::image(format!("data:image/png;base64,{data}"))
}

fn at(wire: Wire, text: &str) -> Prompt {
    prompt(json!({"prompt": text, "runtimeParams": {"provider": wire.name()}}))
}

/// Takes a turn, and cancels it if `service` leaves it hanging.
async fn endure(chat: &Chat, service: &Service, prompt: Prompt) {
    let hanging = service.state().hanging;
    let turn = chat.runtime.submit(&chat.session, prompt).await.unwrap();
    tokio::select! {
        _ = soon(turn.finished()) => return,
        () = until(async || service.state().hanging > hanging) => {}
    }
    turn.cancel().await.unwrap();
    soon(turn.finished()).await.unwrap();
}

async fn goes_on_after(steps: Vec<Step>, first: usize) {
    let (mut services, mut providers) = (Vec::new(), json!({}));
    for wire in Wire::ALL {
        let service = Service::start(wire).await;
        service.state().window = Some(WINDOW);
        providers[wire.name()] = service.provider(json!({}));
        services.push(service);
    }
    let config = json!({"providers": providers, "agents": {"assistant": {"maxToolRounds": 2}}});
    let chat = Chat::start(builder(config).await.tool(reader())).await;
    let mut pictures = vec![PICTURE.to_owned()];
    for (n, step) in steps.into_iter().enumerate() {
        let service = &services[step.wire as usize];
        service.state().plan = step.rounds.into_iter().chain([step.last]).collect();
        let mut prompt = at(step.wire, &format!("{} {}", step.prompt, "p".repeat(step.padding)));
        if step.has_picture {
            pictures.push(format!("cGhvdG8{n}"));
            prompt = prompt.with_attachment(picture(&pictures[pictures.len() - 1]));
        }
        endure(&chat, service, prompt).await;
        service.state().plan.clear();
        services.iter().filter(|_| step.pictures_die).for_each(|service| service.state().dead.clone_from(&pictures));
    }
    for service in services.iter().cycle().skip(first).take(services.len()) {
        let turn = soon(chat.runtime.prompt(&chat.session, at(service.wire, "plain"))).await;
        assert_eq!(service.state().malformed, [""; 0]);
        assert_eq!(turn.unwrap().text, "ok", "{:?}", service.wire);
    }
    chat.runtime.shutdown(Default::default()).await;
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: std::env::var("PROPTEST_RNG_SEED").map_or(RngSeed::Fixed(1), |_| ProptestConfig::default().rng_seed),
        cases: std::env::var("PROPTEST_CASES").map_or(64, |cases| cases.parse().unwrap()),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn after_any_history_every_format_answers_a_plain_prompt(steps in steps(), first in 0..Wire::ALL.len()) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(goes_on_after(steps, first));
    }
}

async fn a_prompt_that_a_filter_stopped_is_left_out_from_then_on(wire: Wire) {
    let service = Service::start(wire).await;
    let chat = Chat::served(&service, json!({}), json!({})).await;
    chat.ask("one").await;
    let stopped = chat.ask(FORBIDDEN).await;
    assert!(matches!(stopped.outcome.stop_reason, StopReason::ContentFilter | StopReason::Refusal));
    assert_warns(&stopped, "left out of later requests");
    if !matches!(wire, Wire::Responses | Wire::Ollama) {
        assert_warns(&stopped, "violence");
    }
    chat.ask("two").await;
    assert_eq!(wire.conversation(&service.mock.last()), ["user: one", "assistant: ok", "user: two"]);
}

async fn an_attachment_that_is_no_longer_taken_becomes_a_placeholder(wire: Wire) {
    let service = Service::start(wire).await;
    let chat = Chat::served(&service, json!({}), json!({})).await;
    chat.ask(Prompt::new("look").with_attachment(picture("ZGVhZA=="))).await;
    service.state().dead.push("ZGVhZA==".into());
    assert_warns(&chat.ask("two").await, "an earlier attachment was not sent");
    let refused = service.state().refused;
    chat.ask("three").await;
    assert!(service.mock.last().raw.contains("[image: image/png]"));
    assert_eq!(service.state().refused, refused, "it was found out again");
    // The prompt's own attachment is never dropped in silence.
    assert_eq!(
        chat.fail(Prompt::new("again").with_attachment(picture("ZGVhZA=="))).await.0.reason(),
        "request_refused"
    );
}

async fn a_cancelled_prompt_that_is_then_refused_costs_one_turn(wire: Wire) {
    let service = Service::start(wire).await;
    let chat = Chat::served(&service, json!({}), json!({})).await;
    service.mock.play([Reply::default().ending(mock::Ending::Mute)]);
    let turn = chat.runtime.submit(&chat.session, POISON).await.unwrap();
    until(async || service.mock.requests().len() == 1).await;
    turn.cancel().await.unwrap();
    assert_eq!(chat.fail("two").await.0.reason(), "request_refused");
    assert_eq!(chat.ask("three").await.text, "ok");
}

#[tokio::test]
async fn only_the_file_that_a_refusal_names_is_left_out() {
    let (wire, (chat, mock)) = (Wire::Gemini, Chat::new(Wire::Gemini).await);
    let file = |name| Attachment::file_id(format!("https://files.example.test/{name}"));
    let gone = Reply::error(403, "You do not have permission to access the File expired1 or it may not exist.");
    mock.play([wire.text("read"), gone, wire.text("ok")]);
    chat.ask(Prompt::new("read").with_attachment(file("expired1")).with_attachment(file("alive22"))).await;
    assert_warns(&chat.ask("two").await, "expired1");
    assert!(mock.last().raw.contains("alive22") && !mock.last().raw.contains("expired1"));
}

#[tokio::test]
async fn state_that_is_refused_in_unknown_words_is_left_out_from_then_on() {
    let (wire, (chat, mock)) = (Wire::Responses, Chat::new(Wire::Responses).await);
    mock.play([wire.says(Said::text("a").signed("sig-1")), Reply::error(400, "no"), wire.text("b"), wire.text("c")]);
    chat.ask("one").await;
    assert_warns(&chat.ask("two").await, "earlier reasoning was left out");
    chat.ask("three").await;
    let sent: Vec<_> = mock.requests().iter().map(|request| request.raw.contains("sig-1")).collect();
    assert_eq!(sent, [false, true, false, false]);
}

#[tokio::test]
async fn a_history_that_is_refused_in_unknown_words_is_given_up_as_far_as_needed_at_the_second_try() {
    for (bad, kept) in [(0, "turn 7"), (2, "turn 0"), (2, "turn 5")] {
        let service = Service::start(Wire::Chat).await;
        let chat = Chat::served(&service, json!({}), json!({})).await;
        for n in 0..8 {
            chat.ask(format!("turn {n}").as_str()).await;
        }
        // A prompt that is itself at fault costs the history nothing, however often it is sent.
        for _ in 0..2 {
            chat.fail(POISON).await;
        }
        chat.ask("whole").await;
        assert_eq!(Wire::Chat.conversation(&service.mock.last()).len(), 17);

        service.state().dead.push(format!("turn {bad}"));
        assert_eq!(chat.fail("one").await.0.reason(), "request_refused");
        assert_warns(&chat.ask("two").await, "refused two prompts in a row");
        let refused = service.state().refused;
        chat.ask("three").await;
        assert_eq!((service.mock.last().raw.contains(kept), service.state().refused), (bad > 0, refused));
    }
}
