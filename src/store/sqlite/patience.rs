//! Waiting for another process's lock. One that is busy is waited for, and one that is stuck is not.

use std::time::{Duration, Instant, SystemTime};

use callboard_actors::lock;

use super::{
    Shared,
    fault::{Fault, Outcome},
};

/// How long the others may hold the file without writing to it.
const STUCK: Duration = Duration::from_secs(2);
/// How long they may keep this process out in any case.
const LONGEST: Duration = Duration::from_secs(30);

/// How many pauses make one attempt at a lock, and so about how many milliseconds.
pub(super) const TRIES: i32 = 100;

/// SQLite's own handler backs off to 100 ms, which starves a process behind busy neighbours.
pub(super) fn pause() {
    std::thread::sleep(Duration::from_micros(fastrand::u64(200..1800)));
}

impl Shared {
    /// Repeats `attempt` while it finds the file held, and whoever holds it gets on.
    pub(super) fn patiently<T>(&self, mut attempt: impl FnMut() -> Outcome<T>) -> Outcome<T> {
        let (started, mut latest) = (Instant::now(), None);
        loop {
            match attempt() {
                Err(Fault::Held) => {}
                done => return done,
            }
            let sign = self.sign_of_progress();
            let give_up_at = match latest {
                Some((seen, at)) if seen == sign => at,
                // Once it is known to be stuck, each call would otherwise wait for that to be found again.
                None if self.is_held() => Instant::now() + STUCK / 20,
                _ => Instant::now() + STUCK,
            };
            if Instant::now() >= give_up_at || started.elapsed() > LONGEST {
                return Err(Fault::Held);
            }
            latest = Some((sign, give_up_at));
        }
    }

    pub(super) fn is_held(&self) -> bool {
        matches!(*lock(&self.fault), Some(Fault::Held))
    }

    fn sign_of_progress(&self) -> [Option<SystemTime>; 3] {
        let files = [self.path.clone(), super::beside(&self.path, "-wal"), self.nodes.setup_file()];
        files.map(|path| path.metadata().and_then(|file| file.modified()).ok())
    }
}
