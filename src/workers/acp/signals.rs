//! What agents tell of their work in ways of their own, as data.

use callboard_actors::{headline, worker::Update};
use serde_json::{Value, json};

use super::known::recognise;
use crate::wire::rpc::Refusal;

/// Nothing but the messages of Claude's SDK tells of its work between turns.
const SDK_MESSAGE: &str = "_claude/sdkMessage";
const SDK_STATE: &str = "session_state_changed";
const SDK_TASKS: &str = "background_tasks_changed";
/// Background tasks that are named, and how much of each name.
const LISTED_TASKS: usize = 50;
const TASK_CHARS: usize = 120;

/// Where an update shows the state of a turn, and the words for one that has failed and one that goes on. Codex
/// then gives its model's error as text, and answers `end_turn`.
const TURN_STATES: [(&str, &str, &str); 1] = [("/_meta/codex/threadStatus/type", "systemError", "active")];

/// In an error's words, in lower case. Agents give a spent quota the code of a missing login or of their own fault.
const NO_QUOTA: [&str; 7] = [
    "usage limit",
    "usagelimitexceeded",
    "hit your limit",
    "insufficient_quota",
    "exceeded your current quota",
    "quota exceeded",
    "credit balance",
];

/// Fields of a tool call's input, by what they hold.
pub(super) const COMMAND_FIELDS: [&str; 2] = ["command", "cmd"];
pub(super) const PATH_FIELDS: [&str; 5] = ["file_path", "filePath", "filepath", "notebook_path", "path"];
pub(super) const DETACH_FIELDS: [&str; 2] = ["run_in_background", "is_background"];

/// Where Codex sends what a command prints.
pub(super) const OUTPUT_PIECE: &str = "/_meta/terminal_output_delta/data";

/// Adds to the `request` that opens a session what makes this agent tell of its work.
pub(super) fn subscribe(greeting: &Value, request: &mut Value) {
    if recognise(greeting).is_some_and(|known| known.relays_sdk) {
        let wanted = [SDK_STATE, SDK_TASKS].map(|subtype| json!({"type": "system", "subtype": subtype}));
        request["_meta"]["claudeCode"]["emitRawSDKMessages"] = json!(wanted);
    }
}

/// What a notification other than `session/update` says.
pub(super) fn read(method: &str, params: &Value) -> Update {
    let message = &params["message"];
    match message["subtype"].as_str().filter(|_| method == SDK_MESSAGE) {
        Some(SDK_STATE) => Update::Busy(message["state"] != "idle"),
        Some(SDK_TASKS) => {
            // An ambient task is the agent's own housekeeping, and may never end.
            let tasks = message["tasks"].as_array().into_iter().flatten().filter(|task| task["ambient"] != true);
            let name = |task: &Value| headline(task["description"].as_str().unwrap_or("a task"), TASK_CHARS);
            Update::Background(tasks.take(LISTED_TASKS).map(name).collect())
        }
        _ => Update::Alive,
    }
}

/// Whether the turn has failed, if `update` says.
pub(super) fn has_failed(update: &Value) -> Option<bool> {
    TURN_STATES.iter().find_map(|(place, failed, going)| {
        let state = update.pointer(place)?;
        (state == failed || state == going).then(|| state == failed)
    })
}

/// A 429 is left out: Gemini words a limit by the minute in the same way, and that passes by itself.
pub(super) fn is_out_of_quota(Refusal { code, message, data }: &Refusal) -> bool {
    let words = format!("{message} {data}").to_lowercase();
    *code != 429 && NO_QUOTA.iter().any(|phrase| words.contains(phrase))
}
