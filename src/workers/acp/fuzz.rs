//! What holds for anything that an agent prints, and for any file of its settings.

use callboard_actors::{StopReason, worker::Update};
use serde_json::{Value, json};

use super::{
    known, loopholes,
    settings::{Role, Settings},
    signals, updates,
};
use crate::wire::{
    self,
    rpc::{Incoming, frame::Frame},
};

pub(crate) fn output(input: &[u8]) {
    let mut settings = Settings::default();
    for frame in wire::fuzz::frames(input) {
        match frame {
            Frame::Answer(_, Ok(result)) => answer(&result, &mut settings),
            Frame::Answer(_, Err(refusal)) => _ = signals::is_out_of_quota(&refusal),
            Frame::Incoming(Incoming::Request { params, .. }) => _ = updates::tool(&params["toolCall"]),
            Frame::Incoming(Incoming::Notification { method, params }) => notification(&method, &params, &mut settings),
            Frame::Incoming(Incoming::Noise(_) | Incoming::Oversize(_)) => {}
        }
    }
    let offers = settings.offers();
    for (role, offered) in [(Role::Model, offers.models), (Role::Mode, offers.modes)] {
        let can_be_chosen =
            |value: &String| settings.get(role).and_then(|selector| selector.find(value)) == Some(value);
        assert!(offered.iter().all(can_be_chosen), "{offered:?}");
    }
}

/// The stdiobus dialect reads its answers with the same functions.
fn answer(result: &Value, settings: &mut Settings) {
    settings.read(result);
    let stop = result["stopReason"].as_str().map(updates::stop_reason);
    assert!(!matches!(stop, Some(StopReason::Running | StopReason::Permission)), "a turn that is over goes on");
    if let Some(usage) = updates::usage_of(&result["usage"]) {
        let said = |key: &str| result["usage"][key].as_u64().unwrap_or_default();
        assert!(usage.input_tokens >= said("inputTokens") && usage.output_tokens >= said("outputTokens"), "{usage:?}");
    }
}

fn notification(method: &str, params: &Value, settings: &mut Settings) {
    let update = &params["update"];
    signals::read(method, params);
    signals::has_failed(update);
    settings.follow(update);
    if let Update::Warning(words) = updates::read(update) {
        assert!(!words.is_empty() && !words.contains(['\r', '\n']), "{words:?}");
    }
}

pub(crate) fn own_settings(text: &str) {
    let agents = ["codex-acp", "gemini-cli", "opencode"].map(|name| json!({"agentInfo": {"name": name}}));
    for loophole in agents.iter().flat_map(|greeting| known::recognise(greeting).expect("an agent").loopholes) {
        let _ = (loophole.is_in)(text);
    }
    for (tool, patterns) in known::opencode_rules(&[loopholes::jsonc(text).unwrap_or_default()["permission"].clone()]) {
        let mut actions = patterns.as_object().expect("patterns").values();
        assert!(patterns["*"].is_string() && actions.all(|it| it == "ask" || it == "deny"), "{tool}: {patterns}");
    }
}
