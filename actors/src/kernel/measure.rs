//! Facts for metrics. Unlike the event stream, none is ever dropped.

use std::{
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use super::store::Tally;
use crate::Outcome;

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
    /// This process added a line to the usage record.
    Spent(&'a Tally),
    /// New work was refused, with this error reason.
    Refused(&'a str),
}

type Observer = dyn Fn(Measurement<'_>) + Send + Sync;

#[derive(Default)]
pub(crate) struct Observers(RwLock<Vec<Arc<Observer>>>);

impl Observers {
    pub fn add(&self, observer: Arc<Observer>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(observer);
    }

    pub fn tell(&self, measurement: Measurement<'_>) {
        self.0.read().unwrap_or_else(PoisonError::into_inner).iter().for_each(|observer| observer(measurement));
    }
}
