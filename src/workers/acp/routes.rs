//! Hands what an agent sends to the session that it belongs to. What comes before its first prompt is dropped.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use callboard_actors::{
    lock,
    worker::{Asking, Feed, Update},
};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::{settings::Settings, signals, updates};
use crate::{
    wire::rpc::{INVALID_PARAMS, Peer, Refusal},
    workers::channel::Listener,
};

/// Requests for permission that one session may have open. Further ones are denied.
const MAX_OPEN_QUESTIONS: usize = 256;
/// How much is kept of the text that explains a failed turn.
const FAILURE_BYTES: usize = 16 << 10;
/// The answer to a request that was withdrawn.
const REQUEST_CANCELLED: i64 = -32800;
/// A replay should end before `session/load` is answered, but some agents answer first. It counts as over after
/// this long with no update.
const REPLAY_QUIET: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Routes {
    sessions: Mutex<HashMap<String, Route>>,
    /// What withdraws each open request, by its id as JSON.
    questions: Arc<Mutex<HashMap<String, CancellationToken>>>,
}

struct Route {
    settings: Settings,
    feed: Option<Feed>,
    /// Updates that came before there was a feed.
    dropped: u64,
    questions: Arc<Semaphore>,
    /// What the agent has said since it showed that its turn failed.
    failure: Option<String>,
    is_prompted: bool,
}

impl Default for Route {
    fn default() -> Self {
        let questions = Arc::new(Semaphore::new(MAX_OPEN_QUESTIONS));
        Self { settings: Settings::default(), feed: None, dropped: 0, questions, failure: None, is_prompted: false }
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

    /// Sends the session's updates to `feed` from now on.
    pub fn begin_prompt(&self, remote: &str, feed: &Feed) {
        let mut sessions = lock(&self.sessions);
        let route = sessions.entry(remote.to_owned()).or_default();
        (route.feed, route.failure, route.is_prompted) = (Some(feed.clone()), None, true);
    }

    /// Gives the agent's words if it showed that the turn failed.
    pub fn end_prompt(&self, remote: &str) -> Option<String> {
        let mut sessions = lock(&self.sessions);
        let route = sessions.get_mut(remote)?;
        route.is_prompted = false;
        route.failure.take()
    }

    pub async fn outlast_replay(&self, remote: &str) {
        let dropped = || lock(&self.sessions).get(remote).map(|route| route.dropped);
        let mut seen = None;
        while std::mem::replace(&mut seen, dropped()) != seen {
            tokio::time::sleep(REPLAY_QUIET).await;
        }
    }

    fn with_route<T>(&self, params: &Value, use_it: impl FnOnce(&mut Route) -> Option<T>) -> Option<T> {
        use_it(lock(&self.sessions).get_mut(params["sessionId"].as_str()?)?)
    }
}

impl Route {
    fn take_in(&mut self, raw: &Value, update: Update) -> Option<(Feed, Update)> {
        self.settings.follow(raw);
        self.dropped += u64::from(self.feed.is_none());
        if let Some(failed) = signals::has_failed(raw).filter(|_| self.is_prompted) {
            self.failure = self.failure.take().or(Some(String::new())).filter(|_| failed);
        }
        match (&mut self.failure, update) {
            (Some(failure), Update::Text { text, .. }) => {
                failure.push_str(&text[..text.floor_char_boundary(FAILURE_BYTES.saturating_sub(failure.len()))]);
                None
            }
            (_, update) => Some((self.feed.clone()?, update)),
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
        let Some((feed, room)) = self.with_route(&params, |route| Some((route.feed.clone()?, route.questions.clone())))
        else {
            return peer.answer_now(id, Ok(outcome(&options, Some(false))));
        };
        let Ok(permit) = room.try_acquire_owned() else {
            peer.answer_now(id, Ok(outcome(&options, Some(false))));
            let warning = format!("the worker had {MAX_OPEN_QUESTIONS} requests open, so further ones were denied");
            return feed.send(Update::Warning(warning)).await;
        };
        let (reply, decision) = oneshot::channel();
        let (call, closed) = (updates::tool(&params["toolCall"]), CancellationToken::new());
        let lasting = option_of_kind(&options, "allow_once").is_none();
        lock(&self.questions).insert(id.to_string(), closed.clone());
        feed.send(Update::Permission(Asking { call, lasting, reply, closed: closed.clone() })).await;
        let (peer, questions) = (peer.clone(), self.questions.clone());
        tokio::spawn(async move {
            let answer = match closed.run_until_cancelled(decision).await {
                Some(decision) if !closed.is_cancelled() => Ok(outcome(&options, decision.ok())),
                _ => Err(Refusal::new(REQUEST_CANCELLED, "Request cancelled")),
            };
            // Once it has the answer, the agent may use the id again.
            lock(&questions).remove(&id.to_string());
            peer.answer(id, answer).await;
            closed.cancel();
            drop(permit);
        });
    }

    async fn notification(&self, method: &str, params: Value) {
        if method == "$/cancel_request" {
            return lock(&self.questions).get(&params["requestId"].to_string()).into_iter().for_each(|it| it.cancel());
        }
        let raw = &params["update"];
        let update = if method == "session/update" { updates::read(raw) } else { signals::read(method, &params) };
        if let Some((feed, update)) = self.with_route(&params, |route| route.take_in(raw, update)) {
            feed.send(update).await;
        }
    }

    async fn missed(&self, why: String) {
        let feeds: Vec<_> = lock(&self.sessions).values().filter_map(|route| route.feed.clone()).collect();
        for feed in feeds.into_iter().filter(Feed::is_heard) {
            feed.send(Update::Warning(why.clone())).await;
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
