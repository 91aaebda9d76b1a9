//! Logs, which only the binary may set up.
//!
//! A server's stderr is a pipe that its client may never read, and a write to a full pipe waits for ever. So a server's
//! lines go through a queue to a thread of their own, and are dropped when that is full.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        mpsc::{SyncSender, sync_channel},
    },
    time::{Duration, Instant},
};

use callboard_actors::traces::TARGET;
use serde_json::json;
use tracing::Level;
use tracing_subscriber::{EnvFilter, Registry, fmt::MakeWriter, prelude::*};

const QUEUED_LINES: usize = 1024;
const LINE_BYTES: usize = 16 << 10;
/// How long the last lines may delay the exit.
const LAST_LINES: Duration = Duration::from_millis(200);

static IS_SERVER: AtomicBool = AtomicBool::new(false);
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

/// Logs go to `writer`, filtered by `CALLBOARD_LOG` or else `RUST_LOG`, or else `default`. Spans go to a collector, if
/// the environment names one.
pub(super) fn start(default: &str, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let wanted = std::env::var("CALLBOARD_LOG").or_else(|_| std::env::var("RUST_LOG")).unwrap_or_default();
    // The spans for export would put a dozen fields on every line.
    let filter = EnvFilter::new(format!("{},{TARGET}=off", if wanted.is_empty() { default } else { &wanted }));
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let lines = if is_json() { lines.json().flatten_event(true).with_span_list(false).boxed() } else { lines.boxed() };
    #[cfg(feature = "otel")]
    let export = super::telemetry::start();
    #[cfg(not(feature = "otel"))]
    let export = Ok::<_, String>(None);
    let (export, fault) = export.map_or_else(|fault| (None, Some(fault)), |export| (export, None));
    match export {
        Some(export) => Registry::default().with(vec![lines.with_filter(filter).boxed(), export]).init(),
        None => Registry::default().with(lines).with(filter).init(),
    }
    // These variables are often set for a whole machine, so a mistake in them stops no command.
    if let Some(fault) = fault {
        tracing::error!("traces are not exported: {fault}");
    }
    if !matches!(format().as_str(), "" | "text" | "json") {
        tracing::error!("CALLBOARD_LOG_FORMAT is {:?}; use text or json", format());
    }
}

/// As [`start`], to stderr, for a process that must not wait for it.
pub(super) fn start_for_server(default: &str) {
    IS_SERVER.store(true, Relaxed);
    start(default, || Queued);
    std::panic::set_hook(Box::new(|panic| send_at(Level::ERROR, format!("{panic}\n").as_bytes())));
}

fn format() -> String {
    std::env::var("CALLBOARD_LOG_FORMAT").unwrap_or_default().trim().to_ascii_lowercase()
}

fn is_json() -> bool {
    static IS_JSON: LazyLock<bool> = LazyLock::new(|| format() == "json");
    *IS_JSON
}

/// `message` as a line of the log, if that is JSON and a server's. All of its stderr is then read by a program.
pub(super) fn as_json(level: Level, message: &impl Display) -> Option<String> {
    (IS_SERVER.load(Relaxed) && is_json()).then(|| {
        let (now, message) = (format!("{:.6}", jiff::Timestamp::now()), message.to_string());
        let line =
            json!({"timestamp": now, "level": level.as_str(), "message": message.trim_end(), "target": "callboard"});
        format!("{line}\n")
    })
}

/// Queues a line of plain text for stderr, whatever the filter.
#[cfg(feature = "http")]
pub(super) fn send(line: &[u8]) {
    send_at(Level::INFO, line);
}

fn send_at(level: Level, line: &[u8]) {
    let line = if line.len() > LINE_BYTES { [&line[..LINE_BYTES], "…\n".as_bytes()].concat() } else { line.to_vec() };
    let json = as_json(level, &String::from_utf8_lossy(&line));
    enqueue(json.map_or(line, String::into_bytes));
}

fn enqueue(line: Vec<u8>) {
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
        // JSON that is cut is JSON no more, so it becomes the message of another line.
        if line.len() > LINE_BYTES {
            send_at(Level::WARN, line)
        } else {
            enqueue(line.to_vec())
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
