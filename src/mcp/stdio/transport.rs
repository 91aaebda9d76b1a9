//! The rmcp transport. rmcp's own reads without limit and drops what it cannot parse; this one does neither.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::StreamExt;
use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ClientNotification, ErrorCode, JsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{io::AsyncRead, time::Instant};
use tokio_util::codec::FramedRead;

use super::{
    decode::{Incoming, decode, refusal},
    envelope::Envelope,
    outbox::Outbox,
};
use crate::{Error, Limits, api, wire::lines::Lines};

/// Unanswered requests, beyond the turns that may run, at which reading starts to slow down.
const SLACK: usize = 256;
/// Requests read between two pauses.
const BURST: usize = 16;

pub(super) struct LineTransport<R> {
    frames: FramedRead<R, Lines<Envelope>>,
    outbox: Arc<Outbox>,
    expected: usize,
    requests: usize,
    pause: Option<Instant>,
    /// Whether the server has sent a request. A stray reply before that would end rmcp's handshake.
    has_asked: bool,
}

impl<R: AsyncRead> LineTransport<R> {
    pub fn new(input: R, limits: &Limits) -> (Self, Arc<Outbox>) {
        let outbox = Arc::new(Outbox::default());
        let frames = Lines::new(api::max_request_bytes(limits)).read(input);
        let expected = limits.max_concurrent_requests;
        (Self { frames, outbox: outbox.clone(), expected, requests: 0, pause: None, has_asked: false }, outbox)
    }

    /// Whether rmcp should get `message`.
    fn admit(&mut self, message: &ClientJsonRpcMessage) -> bool {
        match message {
            JsonRpcMessage::Request(request) => match self.outbox.opened(&request.id) {
                Some(unanswered) => self.pace(unanswered),
                // rmcp would answer only one of the two.
                None => {
                    let error = Error::invalid("a request with this id is still running; give each request its own id");
                    self.outbox.push(&refusal(Some(&api::json(&request.id)), ErrorCode::INVALID_REQUEST, &error));
                    return false;
                }
            },
            JsonRpcMessage::Notification(notification) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notification.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.outbox.settled(id);
                }
            }
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => return self.has_asked,
        }
        true
    }

    /// Slows reading as requests pile up, so that handlers keep pace with a flood. It never stops reading for this
    /// cause, since the next line may be the cancel that frees the rest.
    fn pace(&mut self, unanswered: usize) {
        self.requests = self.requests.wrapping_add(1);
        let excess = unanswered.saturating_sub(self.expected) / SLACK;
        if excess > 0 && self.requests.is_multiple_of(BURST) {
            self.pause = Some(Instant::now() + Duration::from_millis(excess as u64));
        }
    }
}

impl<R: AsyncRead + Send + Unpin> Transport<RoleServer> for LineTransport<R> {
    type Error = Infallible;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        self.outbox.push(&message);
        self.has_asked |= matches!(message, JsonRpcMessage::Request(_));
        match &message {
            JsonRpcMessage::Response(response) => self.outbox.settled(&response.id),
            JsonRpcMessage::Error(error) => error.id.iter().for_each(|id| self.outbox.settled(id)),
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => {}
        }
        // Replies are bounded by the requests read. Progress is bounded by making its sender wait.
        let outbox = matches!(message, JsonRpcMessage::Notification(_)).then(|| self.outbox.clone());
        async move {
            if let Some(outbox) = outbox {
                outbox.has_room().await;
            }
            Ok(())
        }
    }

    // rmcp drops this future whenever it has something else to do, so all progress is kept in `self`.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let next = async {
                tokio::task::consume_budget().await;
                if let Some(until) = self.pause {
                    tokio::time::sleep_until(until).await;
                }
                self.outbox.has_room().await;
                self.frames.next().await
            };
            let Some(Some(Ok(frame))) = self.outbox.input_ended.run_until_cancelled(next).await else {
                self.outbox.input_ended.cancel();
                return None;
            };
            self.pause = None;
            match decode(frame, self.frames.decoder().limit) {
                Incoming::Message(message) if self.admit(&message) => return Some(*message),
                Incoming::Refused(reply) => self.outbox.push(&reply),
                Incoming::Message(_) | Incoming::Nothing => {}
            }
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
