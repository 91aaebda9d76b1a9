//! What every command prints through. Answers go to stdout and everything else to stderr.
//!
//! Colour comes from [`console::style`], which is plain unless its stream is a terminal and `NO_COLOR` is unset.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use serde::Serialize;
use tracing::Level;

use super::logging;
pub(super) use crate::wire::escapes::{Cleaner, clean, spelled_out};
use crate::{Error, Reason, Result};

/// Writes to stdout as it is. Text from elsewhere must have been through [`clean`].
pub(super) fn write(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|error| {
        // A command whose output nobody reads any more ends quietly, with status 0.
        let reason = if error.kind() == io::ErrorKind::BrokenPipe { Reason::ClosedPipe } else { Reason::OutputFailed };
        reason.error(format!("cannot write the output: {error}"))
    })
}

/// Prints any text on stdout, cleaned, and ends the line if it is open.
pub(super) fn print(text: impl Display) -> Result<()> {
    let text = clean(&text.to_string());
    write(&if text.ends_with('\n') { text } else { text + "\n" })
}

/// Prints JSON on stdout: indented on a terminal, and otherwise on one line.
pub(super) fn json(value: &impl Serialize) -> Result<()> {
    let text =
        if io::stdout().is_terminal() { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    let text = text.map_err(|error| Error::internal(format!("cannot write JSON: {error}")))?;
    write(&(spelled_out(&text) + "\n"))
}

/// Prints aligned columns on stdout. On a terminal the last column is cut to fit.
pub(super) fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let cleaned = rows.into_iter().map(|row| row.map(|cell| one_line(&cell)));
    let rows: Vec<_> = std::iter::once(head.map(str::to_owned)).chain(cleaned).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let before_last: usize = widths.iter().rev().skip(1).map(|width| width + 2).sum();
    let room = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns).saturating_sub(before_last));
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| match room {
            _ if column + 1 < N => pad_str(cell, width + 2, Alignment::Left, None),
            Some(room) => truncate_str(cell, room.max(12), "…"),
            None => cell.into(),
        });
        let line = cells.collect::<String>();
        let line = style(line.trim_end());
        text += &format!("{}\n", if index == 0 { line.bold() } else { line });
    }
    write(&text)
}

/// Whether a person watches stderr, so that it may show progress.
pub(super) fn attended() -> bool {
    io::stderr().is_terminal()
}

/// Writes to stderr as it is. Text from elsewhere must have been through [`clean`]. A failure has nowhere to go.
pub(super) fn write_stderr(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// A remark on stderr, cleaned and dim.
pub(super) fn note(text: impl Display) {
    write_stderr(format_args!("{}\n", style(clean(&text.to_string())).for_stderr().dim()));
}

/// A warning on stderr, cleaned.
pub(super) fn warn(text: impl Display) {
    if let Some(line) = logging::as_json(Level::WARN, &text) {
        return write_stderr(line);
    }
    write_stderr(format_args!("{} {}\n", style("warning:").for_stderr().yellow().bold(), clean(&text.to_string())));
}

/// An error on stderr, cleaned. A command that ends with an error returns it instead.
pub(super) fn error(text: impl Display) {
    if let Some(line) = logging::as_json(Level::ERROR, &text) {
        return write_stderr(line);
    }
    write_stderr(format_args!("{} {}\n", style("callboard:").for_stderr().red().bold(), clean(&text.to_string())));
}

/// Reports a failure on stderr, and with `as_json` also on stdout, as a tool would return it.
pub(super) fn report(failure: &Error, as_json: bool) {
    if as_json {
        let _ = json(failure);
    }
    error(failure);
}

/// As [`clean`], with each run of white space made one space.
pub(super) fn one_line(text: &str) -> String {
    clean(text).split_whitespace().collect::<Vec<_>>().join(" ")
}
