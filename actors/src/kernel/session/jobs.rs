//! The session actor's reads and writes. Each job reports one [`Done`].

use std::sync::Arc;

use super::{Control, Controlled};
use crate::{
    Error, Event, Reason, Result, SessionId, TurnId, TurnInput,
    kernel::{
        Agent,
        core::Core,
        router::Reply,
        store::{Applied, Command, Session},
        turn::{Beginning, Live, Seat},
    },
};

/// A turn for the actor to hold.
pub(super) struct Taken {
    pub turn: TurnId,
    pub agent: Arc<dyn Agent>,
    pub input: Arc<TurnInput>,
    pub beginning: Beginning,
}

type Then = Box<dyn FnOnce(Option<Arc<Live>>) + Send>;

#[derive(Default)]
pub(crate) struct Done {
    pub(super) session: Option<Session>,
    pub(super) closed_it: bool,
    pub(super) taken: Option<Taken>,
    /// A turn to leave for a newer Callboard.
    pub(super) declined: Option<TurnId>,
    /// Answers the caller, after the actor has taken in the rest.
    pub(super) then: Option<Then>,
    /// The store failed, and may or may not have made the change.
    pub(super) failure: Option<Error>,
}

impl Done {
    pub(super) fn failed(error: Error) -> Self {
        Self { failure: Some(error), ..Self::default() }
    }

    pub(super) fn of(result: &Result<Applied>) -> Self {
        match result {
            Ok(applied) => Self {
                session: Some(applied.session.clone()),
                closed_it: applied.entries.iter().any(|entry| matches!(entry.event, Event::Closed { .. })),
                ..Self::default()
            },
            Err(error) if error.is(Reason::StoreFailed) => Self::failed(error.clone()),
            Err(_) => Self::default(),
        }
    }

    pub(super) fn answer<T: Send + 'static>(mut self, reply: Reply<T>, result: Result<T>) -> Self {
        self.then = Some(Box::new(|_| drop(reply.send(result))));
        self
    }
}

pub(super) async fn read(core: Arc<Core>, id: SessionId) -> Done {
    core.store.session(&id).await.map_or_else(Done::failed, |session| Done { session, ..Done::default() })
}

/// A write of the actor's own. If it fails, the actor reads the session again before it plans another.
pub(super) async fn write(core: Arc<Core>, id: SessionId, command: Command) -> Done {
    match core.write(&id, command).await {
        Err(error) => Done::failed(error),
        result => Done::of(&result),
    }
}

pub(super) async fn control(
    core: Arc<Core>,
    id: SessionId,
    control: Arc<Control>,
    (allowed, stopped): (bool, bool),
    report: impl FnOnce(Applied) -> Controlled,
    reply: Reply<Controlled>,
) -> Done {
    let writing = async {
        if !allowed {
            core.visible(&id, &control.caller).await?;
        }
        let command = match control.command.clone() {
            command @ (Command::Cancel(_) | Command::Close(_)) => {
                Command::Signed(control.caller.label().to_owned(), Box::new(command))
            }
            command => command,
        };
        core.write(&id, command).await
    };
    let unrecorded =
        |cause: &str| format!("the running turn was stopped, but not any queued behind it, because {cause}");
    let result = writing
        .await
        .map_err(|error| if stopped && error.is(Reason::StoreFailed) { error.map_message(unrecorded) } else { error });
    Done::of(&result).answer(reply, result.map(report))
}

pub(super) async fn adopt(core: Arc<Core>, session: Session, agent: Arc<dyn Agent>, seat: Option<Seat>) -> Done {
    let (id, head) = (&session.info.id, &session.state.open[0]);
    let input = match core.input(id, head.accepted_seq).await {
        Ok(Some(input)) if input.is_understood() => input,
        Ok(Some(_)) => return Done { declined: Some(head.id.clone()), ..Done::default() },
        Ok(None) => {
            let error = Error::internal("the turn's prompt is missing from the journal; send it again");
            return write(core.clone(), id.clone(), Command::Withdraw(head.id.clone(), error)).await;
        }
        Err(error) => return Done::failed(error),
    };
    if let Some(runner) = core.runner_for(&input).filter(|_| head.holder.is_none()) {
        match core.hand_over(runner, &session, &*agent).await {
            Err(error) if matches!(Reason::of(&error), Some(Reason::Overloaded | Reason::StoreFailed)) => {
                return Done::failed(error);
            }
            Err(error) => {
                tracing::warn!(session = %id, %error, "a background turn runs here, and ends with this process")
            }
            handed => return Done::of(&handed),
        }
    }
    let text = match head.text_len {
        0 => String::new(),
        length => match core.store.text(id, &head.id, 0..length).await {
            Ok((_, text)) => text,
            Err(error) => return Done::failed(error),
        },
    };
    let done =
        write(core.clone(), id.clone(), Command::Adopt(head.id.clone(), core.taker(&*agent, &session.info))).await;
    // Another node may have had a go at the turn in between, and then the next plan reads its text again.
    let now = done.session.as_ref().and_then(|session| session.state.turn(&head.id));
    let beginning = Beginning { seat, parent: None, text };
    let taken = now.filter(|now| now.text_len == head.text_len && !now.parked).map(|_| Taken {
        turn: head.id.clone(),
        agent,
        input,
        beginning,
    });
    Done { taken, ..done }
}
