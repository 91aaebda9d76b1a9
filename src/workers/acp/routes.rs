//! Hands what an agent sends to the turn that it belongs to. Between turns, updates are dropped.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use callboard_actors::{
    lock,
    worker::{Asking, Update},
};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::{settings::Settings, updates};
use crate::{
    wire::rpc::{INVALID_PARAMS, Peer, Refusal},
    workers::channel::Listener,
};

/// Requests for permission that one process may have open. Further ones are denied.
const MAX_OPEN_QUESTIONS: usize = 256;
/// A replay should end before `session/load` is answered, but some agents answer first. It counts as over after
/// this long with no update.
const REPLAY_QUIET: Duration = Duration::from_millis(250);

pub(super) struct Routes {
    sessions: Mutex<HashMap<String, Route>>,
    questions: Arc<Semaphore>,
}

#[derive(Default)]
struct Route {
    settings: Settings,
    turn: Option<mpsc::Sender<Update>>,
    /// Updates that came with no turn to take them.
    dropped: u64,
}

impl Default for Routes {
    fn default() -> Self {
        Self { sessions: Mutex::default(), questions: Arc::new(Semaphore::new(MAX_OPEN_QUESTIONS)) }
    }
}

impl Routes {
    pub fn add(&self, remote: &str, settings: Settings) {
        lock(&self.sessions).insert(remote.to_owned(), Route { settings, ..Route::default() });
    }

    pub fn remove(&self, remote: &str) {
        lock(&self.sessions).remove(remote);
    }

    pub fn settings<T>(&self, remote: &str, use_them: impl FnOnce(&mut Settings) -> T) -> T {
        use_them(&mut lock(&self.sessions).entry(remote.to_owned()).or_default().settings)
    }

    /// Sends the session's updates to `turn` until the guard is dropped.
    pub fn listen<'a>(&'a self, remote: &'a str, turn: mpsc::Sender<Update>) -> Listening<'a> {
        lock(&self.sessions).entry(remote.to_owned()).or_default().turn = Some(turn);
        Listening { routes: self, remote }
    }

    pub async fn outlast_replay(&self, remote: &str) {
        let dropped = || lock(&self.sessions).get(remote).map(|route| route.dropped);
        let mut seen = None;
        while std::mem::replace(&mut seen, dropped()) != seen {
            tokio::time::sleep(REPLAY_QUIET).await;
        }
    }

    fn turn_of(&self, params: &Value) -> Option<mpsc::Sender<Update>> {
        let mut sessions = lock(&self.sessions);
        let route = sessions.get_mut(params["sessionId"].as_str()?)?;
        route.settings.follow(&params["update"]);
        route.dropped += u64::from(route.turn.is_none());
        route.turn.clone()
    }
}

pub(super) struct Listening<'a> {
    routes: &'a Routes,
    remote: &'a str,
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        if let Some(route) = lock(&self.routes.sessions).get_mut(self.remote) {
            route.turn = None;
        }
    }
}

impl Listener for Routes {
    async fn request(&self, peer: &Peer, id: Value, method: &str, mut params: Value) {
        if method != "session/request_permission" {
            return peer.answer_now(id, Err(Refusal::unknown_method(method)));
        }
        let Some(options) = params.get_mut("options").map(Value::take).filter(Value::is_array) else {
            return peer.answer_now(id, Err(Refusal::new(INVALID_PARAMS, "the request has no readable options")));
        };
        let (Some(turn), Ok(permit)) = (self.turn_of(&params), self.questions.clone().try_acquire_owned()) else {
            return peer.answer_now(id, Ok(outcome(&options, Some(false))));
        };
        let (reply, decision) = oneshot::channel();
        let lasting = option_of_kind(&options, "allow_once").is_none();
        let _ =
            turn.send(Update::Permission(Asking { call: updates::tool(&params["toolCall"]), lasting, reply })).await;
        let peer = peer.clone();
        tokio::spawn(async move {
            peer.answer(id, Ok(outcome(&options, decision.await.ok()))).await;
            drop(permit);
        });
    }

    async fn notification(&self, method: &str, params: Value) {
        if let Some(turn) = self.turn_of(&params) {
            let update = if method == "session/update" { updates::read(&params["update"]) } else { Update::Alive };
            let _ = turn.send(update).await;
        }
    }

    async fn missed(&self, why: String) {
        let turns: Vec<_> = lock(&self.sessions).values().filter_map(|route| route.turn.clone()).collect();
        for turn in turns {
            let _ = turn.send(Update::Warning(why.clone())).await;
        }
    }
}

/// The answer to a request for permission. Ids differ between agents, so the option is chosen by its kind. A denial
/// is not `cancelled` unless there is no other way to say it, because that ends the agent's whole turn.
fn outcome(options: &Value, allow: Option<bool>) -> Value {
    let kinds: &[&str] = match allow {
        Some(true) => &["allow_once", "allow_always"],
        Some(false) => &["reject_once", "reject_always"],
        None => &[],
    };
    match kinds.iter().find_map(|kind| option_of_kind(options, kind)) {
        Some(id) => json!({"outcome": {"outcome": "selected", "optionId": id}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

fn option_of_kind<'a>(options: &'a Value, kind: &str) -> Option<&'a str> {
    options.as_array()?.iter().find(|option| option["kind"] == kind)?["optionId"].as_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_narrowest_option_of_the_right_kind_is_chosen() {
        let all = ["allow_always", "reject_always", "allow_once", "reject_once"];
        let table: [(&[&str], _, _); 6] = [
            (&all, Some(true), Some("allow_once")),
            (&all, Some(false), Some("reject_once")),
            (&all, None, None),
            (&all[..2], Some(true), Some("allow_always")),
            (&all[..2], Some(false), Some("reject_always")),
            (&["allow_once"], Some(false), None),
        ];
        for (kinds, allow, expected) in table {
            let options = kinds.iter().map(|kind| json!({"kind": kind, "optionId": kind})).collect();
            let answer = &outcome(&options, allow)["outcome"];
            assert_eq!((answer["optionId"].as_str(), answer["outcome"] == "cancelled"), (expected, expected.is_none()));
        }
    }
}
