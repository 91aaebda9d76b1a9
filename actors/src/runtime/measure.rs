//! Facts for metrics. Unlike the event stream, none is ever dropped.

use std::{
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use super::Runtime;
use crate::{Outcome, Reason};

/// Something worth counting.
#[derive(Clone, Copy, Debug)]
pub enum Measurement<'a> {
    /// This process committed the end of a turn.
    TurnEnded {
        /// Its agent.
        agent_id: &'a str,
        /// How it ended.
        outcome: &'a Outcome,
        /// From acceptance to the end.
        took: Duration,
    },
    /// New work was refused, with this error reason.
    Refused(&'a str),
}

type Observer = dyn Fn(Measurement<'_>) + Send + Sync;

#[derive(Default)]
pub(crate) struct Observers(RwLock<Vec<Arc<Observer>>>);

impl Observers {
    pub fn tell(&self, measurement: Measurement<'_>) {
        self.0.read().unwrap_or_else(PoisonError::into_inner).iter().for_each(|observer| observer(measurement));
    }
}

impl Runtime {
    /// Calls `observer`, which must not block, with every measurement from now on.
    #[doc(hidden)]
    pub fn observe(&self, observer: impl Fn(Measurement<'_>) + Send + Sync + 'static) {
        self.core().observers.0.write().unwrap_or_else(PoisonError::into_inner).push(Arc::new(observer));
    }

    /// Passes `result` on, counting it if it is a refusal for lack of room.
    pub(super) fn count_refusal<T>(&self, result: crate::Result<T>) -> crate::Result<T> {
        result.inspect_err(|error| {
            if matches!(Reason::of(error), Some(Reason::Overloaded | Reason::ShuttingDown)) {
                self.core().observers.tell(Measurement::Refused(error.reason()));
            }
        })
    }
}
