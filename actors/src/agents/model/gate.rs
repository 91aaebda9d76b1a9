//! When a provider may be called: shared back-off and the circuit breaker. The caller supplies the clock and the dice.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{ErrorKind, Reason, Result};

const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A longer `Retry-After` is taken as this, so that one odd header cannot shut a provider off for good.
const MAX_PAUSE: Duration = Duration::from_secs(3600);
/// Failures in a row that open the circuit.
const TRIP_AT: u32 = 8;
const MIN_OPEN: Duration = Duration::from_secs(2);
const MAX_OPEN: Duration = Duration::from_secs(60);
/// Throttled models that are remembered once their pause is over. Callers choose the names, so there must be an end.
const MAX_THROTTLES: usize = 1024;

/// The wait before retry number `retry`. `jitter`, from 0 to 1, takes up to a quarter off.
pub(super) fn backoff(retry: u32, jitter: f64) -> Duration {
    doubled(MIN_BACKOFF, retry.saturating_sub(1)).min(MAX_BACKOFF).mul_f64(1.0 - jitter.clamp(0.0, 1.0) / 4.0)
}

fn doubled(wait: Duration, times: u32) -> Duration {
    wait.saturating_mul(2u32.saturating_pow(times))
}

/// What a call showed of the provider's health.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sign {
    /// It answered, if only to refuse the request.
    Up,
    /// It asks the callers of this model to slow down, perhaps for a given time.
    Throttled(Option<Duration>),
    /// It failed, perhaps saying when to come back.
    Down(Option<Duration>),
}

impl Sign {
    /// What `result` shows, if anything. A mistake in the request or the set-up may never have reached the service.
    pub fn of<T>(result: &Result<T>, retry_after: Option<Duration>) -> Option<Self> {
        let Err(error) = result else { return Some(Self::Up) };
        match error.is_retryable() {
            true if error.is(Reason::RateLimited) => Some(Self::Throttled(retry_after)),
            true => Some(Self::Down(retry_after)),
            false if error.is(Reason::Panic) => Some(Self::Down(None)),
            false => matches!(error.kind(), ErrorKind::Upstream | ErrorKind::Auth).then_some(Self::Up),
        }
    }
}

/// Whether calls may start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Passage {
    Free,
    /// Calls wait until then.
    Paused(Instant),
    /// Calls fail until then.
    Broken(Instant),
    /// One call may go and find out, and the others wait for it.
    Trial,
    /// That call is under way. If it has shown nothing by then, another may go.
    OnTrial(Instant),
}

#[derive(Debug, Default)]
pub(super) struct Gate {
    paused_until: Option<Instant>,
    throttles: u32,
    failures: u32,
    broken_until: Option<Instant>,
    trial_until: Option<Instant>,
    /// A trial has begun to answer. Calls may go, but the failures stand until one of them ends well.
    is_recovering: bool,
    /// Goes up with each setback. Calls that were already under way fail together, and count as one.
    pub wave: u64,
}

impl Gate {
    pub fn passage(&self, now: Instant) -> Passage {
        let pending = |until: Option<Instant>| until.filter(|until| *until > now);
        match (pending(self.broken_until), pending(self.paused_until), pending(self.trial_until)) {
            (Some(until), ..) => Passage::Broken(until),
            (_, Some(until), _) => Passage::Paused(until),
            (.., Some(until)) => Passage::OnTrial(until),
            _ if self.failures >= TRIP_AT && !self.is_recovering => Passage::Trial,
            _ => Passage::Free,
        }
    }

    pub fn start_trial(&mut self, now: Instant) {
        self.trial_until = Some(now + MIN_OPEN);
    }

    /// Stops waiting for a trial that started in `wave`.
    pub fn end_trial(&mut self, wave: u64, is_answering: bool) {
        if wave == self.wave {
            self.trial_until = None;
            self.is_recovering |= is_answering;
        }
    }

    /// Takes in the `sign` of a call that started in `wave`.
    pub fn observe(&mut self, sign: Sign, wave: u64, now: Instant, jitter: f64) {
        let news = wave == self.wave;
        let pause = match sign {
            Sign::Up => {
                (self.failures, self.broken_until, self.trial_until) = (0, None, None);
                self.throttles = if news { 0 } else { self.throttles };
                return;
            }
            Sign::Throttled(wait) => {
                (self.failures, self.broken_until, self.trial_until) = (0, None, None);
                self.throttles = self.throttles.saturating_add(news.into());
                Some(wait.unwrap_or_else(|| backoff(self.throttles, jitter)))
            }
            Sign::Down(wait) => {
                self.failures = self.failures.saturating_add(news.into());
                if let Some(extra) = self.failures.checked_sub(TRIP_AT).filter(|_| news) {
                    (self.broken_until, self.trial_until) = (Some(now + doubled(MIN_OPEN, extra).min(MAX_OPEN)), None);
                    self.is_recovering = false;
                }
                wait
            }
        };
        self.wave += u64::from(news);
        self.paused_until = self.paused_until.max(pause.map(|pause| now + pause.min(MAX_PAUSE)));
    }
}

/// The models that are being throttled. Services limit each model by itself, so one's pause is not another's.
#[derive(Debug, Default)]
pub(super) struct Throttles(HashMap<Arc<str>, Gate>);

impl Throttles {
    pub fn wave(&self, model: &str) -> u64 {
        self.0.get(model).map_or(0, |gate| gate.wave)
    }

    pub fn paused_until(&self, model: &str, now: Instant) -> Option<Instant> {
        self.0.get(model)?.paused_until.filter(|until| *until > now)
    }

    /// Takes in the `sign` of a call to `model` that started in `wave`.
    pub fn observe(&mut self, model: &Arc<str>, sign: Sign, wave: u64, now: Instant, jitter: f64) {
        if self.0.len() >= MAX_THROTTLES {
            self.0.retain(|_, gate| gate.passage(now) != Passage::Free);
        }
        let gate = match sign {
            Sign::Throttled(_) => Some(self.0.entry(model.clone()).or_default()),
            Sign::Up => self.0.get_mut(model),
            Sign::Down(_) => None,
        };
        if let Some(gate) = gate {
            gate.observe(sign, wave, now, jitter);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn fail(gate: &mut Gate, now: Instant) {
        gate.observe(Sign::Down(None), gate.wave, now, 0.0);
    }

    #[test]
    fn back_off_doubles_to_its_cap_and_jitter_only_shortens_it() {
        let waits = [1, 2, 3, 5, 6, u32::MAX].map(|retry| backoff(retry, 0.0).as_millis());
        assert_eq!(waits, [500, 1000, 2000, 8000, 8000, 8000]);
        assert_eq!(backoff(2, 1.0), Duration::from_millis(750));
    }

    #[test]
    fn the_longest_wait_asked_for_holds_even_after_a_success() {
        let (mut gate, now) = (Gate::default(), Instant::now());
        gate.observe(Sign::Throttled(Some(9 * SECOND)), 0, now, 0.0);
        gate.observe(Sign::Down(Some(SECOND)), 0, now, 0.0);
        gate.observe(Sign::Up, 0, now, 0.0);
        assert_eq!(gate.passage(now), Passage::Paused(now + 9 * SECOND));
        assert_eq!(gate.passage(now + 9 * SECOND), Passage::Free);
        gate.observe(Sign::Throttled(Some(Duration::MAX)), 0, now, 0.0);
        assert_eq!(gate.passage(now), Passage::Paused(now + MAX_PAUSE));
    }

    #[test]
    fn calls_that_fail_together_count_once() {
        let (mut gate, now) = (Gate::default(), Instant::now());
        (0..100).for_each(|_| gate.observe(Sign::Down(None), 0, now, 0.0));
        assert_eq!(gate.passage(now), Passage::Free);
    }

    #[test]
    fn the_circuit_opens_stays_open_longer_after_a_failed_trial_and_closes_after_a_good_one() {
        let (mut gate, mut now) = (Gate::default(), Instant::now());
        (0..TRIP_AT).for_each(|_| fail(&mut gate, now));
        for open in [2, 4, 8, 16, 32, 60, 60] {
            assert_eq!(gate.passage(now), Passage::Broken(now + open * SECOND));
            now += open * SECOND;
            assert_eq!(gate.passage(now), Passage::Trial);
            gate.start_trial(now);
            assert_eq!(gate.passage(now), Passage::OnTrial(now + MIN_OPEN));
            fail(&mut gate, now);
        }
        gate.observe(Sign::Up, gate.wave, now, 0.0);
        assert_eq!(gate.passage(now), Passage::Free);
    }
}
