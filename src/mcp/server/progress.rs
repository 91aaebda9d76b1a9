//! Progress notifications, for a client that sent a progress token.

use std::{convert::Infallible, time::Duration};

use callboard_actors::{headline, now_ms};
use futures::StreamExt;
use rmcp::model::{ProgressNotificationParam, ProgressToken};

use super::Context;
use crate::{Event, TurnHandle, api::Role};

/// The longest silence, for clients that restart their timeout on progress.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// The most of the answer that one notification shows.
const TEXT_BYTES: usize = 1000;

pub(super) struct Progress<'a> {
    context: &'a Context,
    token: ProgressToken,
    sent: u32,
}

impl<'a> Progress<'a> {
    pub fn wanted(context: &'a Context) -> Option<Self> {
        Some(Self { context, token: context.meta.get_progress_token()?, sent: 0 })
    }

    /// Sends the ids that find the answer if the call is lost, and then each new piece of the answer, or else what the
    /// turn is doing.
    pub async fn report(mut self, turn: &TurnHandle, role: Role) -> Infallible {
        self.send(format!("sessionId {}, requestId {}", turn.session_id(), turn.request_id())).await;
        let since = if role == Role::Owner { 0 } else { now_ms() };
        let mut events = turn.events().chain(futures::stream::pending());
        let mut doing = "queued".to_owned();
        loop {
            let entry = match tokio::time::timeout(HEARTBEAT, events.next()).await {
                Ok(Some(Ok(entry))) => entry,
                Ok(_) => continue,
                Err(_) => {
                    self.send(doing.clone()).await;
                    continue;
                }
            };
            let changed =
                entry.event.activity().filter(|activity| *activity != doing).map(|activity| doing = activity.into());
            match entry.event {
                _ if entry.at < since => {}
                Event::Text { text, .. } if text.len() <= TEXT_BYTES => self.send(text).await,
                Event::Text { text, .. } => self.send(headline(&text, TEXT_BYTES / 4)).await,
                _ if changed.is_some() => self.send(doing.clone()).await,
                _ => {}
            }
        }
    }

    async fn send(&mut self, message: String) {
        self.sent += 1;
        let notification = ProgressNotificationParam::new(self.token.clone(), self.sent.into()).with_message(message);
        // A client that has gone needs no progress.
        let _ = self.context.peer.notify_progress(notification).await;
    }
}
