//! Logs, which only the binary may set up.
//!
//! A server's stderr is a pipe that its client may never read, and a write to a full pipe waits for ever. So a server's
//! lines go through a queue to a thread of their own, and are dropped when that is full.

use std::{
    io::{self, Write},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{SyncSender, sync_channel},
    },
    time::{Duration, Instant},
};

use tracing_subscriber::{EnvFilter, fmt::MakeWriter};

const QUEUED_LINES: usize = 1024;
const LINE_BYTES: usize = 16 << 10;
/// How long the last lines may delay the exit.
const LAST_LINES: Duration = Duration::from_millis(200);

static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);
static QUEUE: LazyLock<SyncSender<Vec<u8>>> = LazyLock::new(|| {
    let (queue, lines) = sync_channel::<Vec<u8>>(QUEUED_LINES);
    std::thread::spawn(move || {
        for line in lines {
            let _ = io::stderr().write_all(&line);
            UNWRITTEN.fetch_sub(1, Relaxed);
        }
    });
    queue
});

/// Logs go to `writer`, filtered by `CALLBOARD_LOG` or else `RUST_LOG`, or else `default`.
pub(super) fn start(default: &str, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let wanted = std::env::var("CALLBOARD_LOG").or_else(|_| std::env::var("RUST_LOG")).unwrap_or_default();
    let filter = EnvFilter::new(if wanted.is_empty() { default } else { &wanted });
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(writer).log_internal_errors(false).init();
}

/// As [`start`], to stderr, for a process that must not wait for it.
pub(super) fn start_for_server(default: &str) {
    start(default, || Queued);
    std::panic::set_hook(Box::new(|panic| send(format!("{panic}\n").as_bytes())));
}

/// Queues a line for stderr.
pub(super) fn send(line: &[u8]) {
    let line = if line.len() > LINE_BYTES { [&line[..LINE_BYTES], "…\n".as_bytes()].concat() } else { line.to_vec() };
    UNWRITTEN.fetch_add(1, Relaxed);
    if QUEUE.try_send(line).is_err() {
        UNWRITTEN.fetch_sub(1, Relaxed);
        DROPPED.fetch_add(1, Relaxed);
    }
}

/// A warning for health.
pub(super) fn dropped() -> Option<String> {
    let count = DROPPED.load(Relaxed);
    (count > 0).then(|| format!("{count} lines of the log were dropped, since nobody was reading stderr"))
}

/// Waits briefly for the queued lines, and says whether stderr has taken them.
pub(super) fn flush() -> bool {
    let started = Instant::now();
    while UNWRITTEN.load(Relaxed) > 0 && started.elapsed() < LAST_LINES {
        std::thread::sleep(Duration::from_millis(1));
    }
    UNWRITTEN.load(Relaxed) == 0
}

struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        send(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
