//! A journal entry as it is kept. An [`Event`] has room for its largest sort, which is five times that of the usual ones.

use std::sync::Arc;

use crate::{Entry, Event, Outcome, TurnId, TurnInput};

pub(super) struct Line {
    at: u64,
    turn: Option<TurnId>,
    event: Packed,
}

enum Packed {
    Accepted(Arc<TurnInput>),
    Started,
    Text(u64, Box<str>),
    Finished(Arc<Outcome>),
    /// By itself, as a task does.
    Closed,
    Other(Box<Event>),
}

impl From<&Entry> for Line {
    fn from(Entry { at, request_id, event, .. }: &Entry) -> Self {
        let event = match event {
            Event::Accepted(input) => Packed::Accepted(input.clone()),
            Event::Started => Packed::Started,
            Event::Text { offset, text } => Packed::Text(*offset, text.as_str().into()),
            Event::Finished(outcome) => Packed::Finished(outcome.clone()),
            Event::Closed { reason: None, by: None } => Packed::Closed,
            other => Packed::Other(Box::new(other.clone())),
        };
        Self { at: *at, turn: request_id.clone(), event }
    }
}

impl Line {
    pub fn entry(&self, seq: u64) -> Entry {
        let event = match &self.event {
            Packed::Accepted(input) => Event::Accepted(input.clone()),
            Packed::Started => Event::Started,
            Packed::Text(offset, text) => Event::Text { offset: *offset, text: text.to_string() },
            Packed::Finished(outcome) => Event::Finished(outcome.clone()),
            Packed::Closed => Event::Closed { reason: None, by: None },
            Packed::Other(event) => Event::clone(event),
        };
        Entry::new(seq, self.at, self.turn.clone(), event)
    }

    pub fn text(&self) -> Option<&str> {
        if let Packed::Text(_, text) = &self.event { Some(text) } else { None }
    }
}
