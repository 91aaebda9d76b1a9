//! When to restart something that died. The caller supplies the clock and the dice.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

/// Back-off and a budget for restarts.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RestartPolicy {
    /// The wait after the first failure. It doubles with each further one in the window.
    pub min_backoff: Duration,
    /// The longest wait between restarts.
    pub max_backoff: Duration,
    /// How many restarts the window allows.
    pub max_restarts: u32,
    /// How long a failure counts.
    pub window: Duration,
    /// How long to stay unavailable once the budget is spent.
    pub retry_after: Duration,
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self {
            min_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(30),
            max_restarts: 5,
            window: Duration::from_secs(60),
            retry_after: Duration::from_secs(30),
        }
    }
}

/// What to do about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Restart after this long. Callers wait for it.
    Restart(Duration),
    /// The budget is spent: fail callers at once, and try again after this long.
    Unavailable(Duration),
}

impl RestartPolicy {
    /// The verdict on the `failures`-th failure within the window. `jitter`, from 0 to 1, takes up to half off the
    /// wait, so that things that died together do not come back together.
    pub fn verdict(&self, failures: u32, jitter: f64) -> Verdict {
        if failures > self.max_restarts {
            return Verdict::Unavailable(self.retry_after);
        }
        let doubled = self.min_backoff.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        let wait = doubled.min(self.max_backoff).mul_f64(1.0 - jitter.clamp(0.0, 1.0) / 2.0);
        Verdict::Restart(wait.max(self.min_backoff.min(self.max_backoff)))
    }
}

/// The recent failures of one child.
#[derive(Clone, Debug, Default)]
pub struct Restarts(VecDeque<Instant>);

impl Restarts {
    /// Counts a failure at `now` and gives the verdict on it.
    pub fn failed(&mut self, policy: &RestartPolicy, now: Instant, jitter: f64) -> Verdict {
        while self.0.pop_front_if(|at| now.duration_since(*at) >= policy.window).is_some() {}
        self.0.push_back(now);
        policy.verdict(u32::try_from(self.0.len()).unwrap_or(u32::MAX), jitter)
    }

    /// Forgets the failures, once the child has proved that it works.
    pub fn reset(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const fn ms(ms: u64) -> Duration {
        Duration::from_millis(ms)
    }

    #[test]
    fn the_wait_doubles_until_the_budget_is_spent() {
        let policy = RestartPolicy::default();
        let verdicts: Vec<_> = (1..=6).map(|failures| policy.verdict(failures, 0.0)).collect();
        let mut expected = [100, 200, 400, 800, 1600].map(|wait| Verdict::Restart(ms(wait))).to_vec();
        expected.push(Verdict::Unavailable(ms(30_000)));
        assert_eq!(verdicts, expected);
    }

    #[test]
    fn failures_outside_the_window_do_not_count() {
        let (policy, start, mut restarts) = (RestartPolicy::default(), Instant::now(), Restarts::default());
        for second in 0..5 {
            restarts.failed(&policy, start + ms(second * 1000), 0.0);
        }
        assert_eq!(restarts.failed(&policy, start + ms(5000), 0.0), Verdict::Unavailable(ms(30_000)));
        assert_eq!(restarts.failed(&policy, start + ms(64_500), 0.0), Verdict::Restart(ms(200)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_wait_stays_in_bounds_and_never_shrinks(failures in 1u32..500, jitter in 0.0..=1.0) {
            let policy = RestartPolicy { max_restarts: u32::MAX, ..RestartPolicy::default() };
            let (Verdict::Restart(wait), Verdict::Restart(next)) =
                (policy.verdict(failures, jitter), policy.verdict(failures + 1, jitter))
            else {
                panic!("the budget is not spent");
            };
            prop_assert!(policy.min_backoff <= wait && wait <= next && next <= policy.max_backoff);
        }
    }
}
