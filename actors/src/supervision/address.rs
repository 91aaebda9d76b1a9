use ractor::{ActorRef, Message, MessagingErr};
use tokio::sync::watch;

use crate::{Error, Result};

/// Reaches a supervised actor, whichever incarnation of it is running.
pub struct Address<M>(watch::Sender<Slot<M>>);

enum Slot<M> {
    Starting,
    Up(ActorRef<M>),
    Down(Error),
}

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> Default for Address<M> {
    fn default() -> Self {
        Self(watch::Sender::new(Slot::Starting))
    }
}

impl<M: Message> Address<M> {
    /// Sends `message`, waiting out a restart. It fails at once if the actor is unavailable or was removed.
    pub async fn send(&self, message: M) -> Result<()> {
        let Err(mut message) = self.try_send(message) else { return Ok(()) };
        let mut slot = self.0.subscribe();
        loop {
            if let Slot::Down(error) = &*slot.borrow_and_update() {
                return Err(error.clone());
            }
            match self.try_send(message) {
                Ok(()) => return Ok(()),
                Err(unsent) => message = unsent,
            }
            slot.changed().await.map_err(|_| Error::shutting_down())?;
        }
    }

    /// Sends `message` if the actor is running now, and otherwise gives it back. For use in `Drop` and in handlers.
    pub fn try_send(&self, message: M) -> Result<(), M> {
        let Some(actor) = self.current() else { return Err(message) };
        match actor.send_message(message) {
            Err(MessagingErr::SendErr(unsent)) => Err(unsent),
            _ => Ok(()),
        }
    }

    /// The latest incarnation, which may have just died.
    pub fn current(&self) -> Option<ActorRef<M>> {
        match &*self.0.borrow() {
            Slot::Up(actor) => Some(actor.clone()),
            Slot::Starting | Slot::Down(_) => None,
        }
    }

    pub(super) fn set(&self, actor: Result<ActorRef<M>>) {
        self.0.send_replace(actor.map_or_else(Slot::Down, Slot::Up));
    }
}
