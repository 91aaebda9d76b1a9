//! The runtime through the library, with an in-process agent.

mod checks;
mod children;
mod files;
mod keys;
mod kills;
mod lists;
mod load;
mod questions;
mod sharing;
mod structured;
mod turns;
mod waiting;

use std::sync::{Arc, Mutex};

use callboard::{
    Agent, Builder, Error, Message, Part, PermissionRequest, Reply, Result, Runtime, SessionId, SessionInfo,
    SessionView, StatusQuery, Turn, TurnHandle, Usage, async_trait,
};

use crate::support::until;

/// The agent `actor`. The first word of the prompt chooses what it does, and it notes what happens to it.
#[derive(Clone, Default)]
pub struct Scripted(Arc<Mutex<Vec<String>>>);

struct NoteDrop(Scripted);

impl Drop for NoteDrop {
    fn drop(&mut self) {
        self.0.note("dropped");
    }
}

impl Scripted {
    fn note(&self, what: &str) {
        self.0.lock().unwrap().push(what.to_owned());
    }

    pub fn notes(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub fn builder(&self) -> Builder {
        Runtime::builder().agent(self.clone())
    }
}

#[async_trait]
impl Agent for Scripted {
    fn id(&self) -> &str {
        "actor"
    }

    async fn prompt(&self, turn: Turn) -> Result<Reply> {
        self.note(turn.prompt());
        let (word, rest) = turn.prompt().split_once(' ').unwrap_or((turn.prompt(), ""));
        Ok(match word {
            "hang" => {
                let _note = NoteDrop(self.clone());
                turn.write("so far");
                turn.commit().await?;
                std::future::pending().await
            }
            "panic" => panic!("on purpose"),
            "fail" => return Err(Error::agent("no")),
            "flood" => loop {
                turn.write(&"x".repeat(1000));
                tokio::task::yield_now().await;
            },
            "ask" => turn.ask(PermissionRequest::new(rest, "edit")).await?.to_string().into(),
            "spend" => {
                turn.answered_by(Some("p"), Some("m"));
                turn.add_usage(Usage::new(rest.parse().unwrap(), 0));
                "spent".into()
            }
            "attached" => serde_json::to_string(turn.attachments()).unwrap().into(),
            "recall" => {
                let history = turn.history().await?;
                let said = history.iter().filter_map(|message| match message {
                    Message::User(input) => Some(input.prompt.as_str()),
                    Message::Assistant(parts) => parts
                        .iter()
                        .find_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None }),
                    _ => None,
                });
                said.collect::<Vec<_>>().join("|").into()
            }
            _ => turn.prompt().to_uppercase().into(),
        })
    }

    async fn create_session(&self, session: &SessionInfo) -> Result<()> {
        match session.metadata.get("create").and_then(|how| how.as_str()) {
            Some("refuse") => Err(Error::agent("not today")),
            Some("panic") => panic!("on purpose"),
            _ => {
                self.note("created");
                Ok(())
            }
        }
    }

    async fn close_session(&self, _: &SessionInfo) {
        self.note("closed");
    }

    async fn cancel(&self, _: &Turn) {
        self.note("told");
    }
}

pub async fn session(runtime: &Runtime) -> SessionId {
    runtime.create_session("actor").await.unwrap().session_id
}

/// A turn that is running and has journalled some text.
pub async fn hang(runtime: &Runtime, session: &SessionId) -> TurnHandle {
    let turn = runtime.submit(session, "hang").await.unwrap();
    until(async || turn.wait(Some(Default::default())).await.unwrap().activity.as_deref() == Some("answering")).await;
    turn
}

pub async fn status(runtime: &Runtime, session: &SessionId) -> SessionView {
    runtime.status(session, StatusQuery::default()).await.unwrap()
}
