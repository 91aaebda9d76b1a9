//! Getting a prompt to a worker that is in the middle of another.

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};
use tokio::time::{sleep, timeout};

use super::Wire;
use crate::{
    Turn,
    kernel::{Steering, Through},
};

/// How long a worker has to take a message in mid-turn. After that it is told by a prompt.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// The wait before a prompt is read again from a store that failed.
const READ_RETRY: Duration = Duration::from_millis(500);

/// Offers a turn's steering prompts to the worker, one at a time and in order.
pub(super) struct Helm<'a> {
    turn: &'a Turn,
    wire: &'a dyn Wire,
    remote: &'a str,
    offering: Option<BoxFuture<'a, Option<Steering>>>,
    /// One that the worker did not take in mid-turn. It is the next prompt, and holds up those behind it.
    declined: Option<(Steering, Through)>,
}

impl<'a> Helm<'a> {
    pub fn new(turn: &'a Turn, wire: &'a dyn Wire, remote: &'a str) -> Self {
        Self { turn, wire, remote, offering: None, declined: None }
    }

    /// Whether the worker may be taking one in just now, so that the turn must not end yet.
    pub fn is_busy(&self) -> bool {
        self.offering.is_some()
    }

    /// Waits until one has been offered, and says whether the worker has to be cancelled for it. It loses nothing if
    /// it is dropped.
    pub async fn advance(&mut self, is_prompting: bool) -> bool {
        if self.declined.is_some() {
            return std::future::pending().await;
        }
        if self.offering.is_none() {
            self.turn.is_steered().await;
        }
        let Self { turn, wire, remote, .. } = *self;
        let declined = self.offering.get_or_insert_with(|| offer(turn, wire, remote, is_prompting).boxed()).await;
        self.offering = None;
        let through = if is_prompting { Through::CancelAndPrompt } else { Through::NextPrompt };
        self.declined = declined.map(|steering| (steering, through));
        is_prompting && self.declined.is_some()
    }

    /// Whether the prompt under way was cancelled to make room for another.
    pub fn has_cancelled(&self) -> bool {
        matches!(self.declined, Some((_, Through::CancelAndPrompt)))
    }

    /// The prompt to send now that the worker has answered the last.
    pub fn next_prompt(&mut self) -> Option<Steering> {
        let (steering, through) = self.declined.take()?;
        self.turn.steered(&steering, through);
        Some(steering)
    }
}

/// Gives the prompt back if the worker did not take it.
async fn offer(turn: &Turn, wire: &dyn Wire, remote: &str, is_prompting: bool) -> Option<Steering> {
    let Ok(steering) = turn.steering().await else {
        sleep(READ_RETRY).await;
        return None;
    };
    let steering = steering?;
    // The steering method is only given text.
    let may_take = is_prompting && steering.input.attachments.is_empty();
    if may_take && timeout(PATIENCE, wire.steer(remote, &steering.input.prompt)).await.unwrap_or(false) {
        turn.steered(&steering, Through::SteeringMethod);
        return None;
    }
    Some(steering)
}
