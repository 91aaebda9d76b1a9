//! Reading what is piped in.

use std::{
    fmt::Display,
    io::{self, IsTerminal},
    time::Duration,
};

use callboard_actors::decode_text;
use tokio::io::AsyncReadExt;

use super::terminal;
use crate::{Error, Result};

const MAX_STDIN_BYTES: u64 = 64 << 20;
/// How long a silent stdin is waited for before the person is told that this is the hold-up.
const PATIENCE: Duration = Duration::from_secs(3);

/// Standard input, to its end.
pub(super) async fn whole() -> Result<String> {
    let mut piped = Vec::new();
    let length = tokio::io::stdin().take(MAX_STDIN_BYTES + 1).read_to_end(&mut piped).await.map_err(unreadable)?;
    if length as u64 > MAX_STDIN_BYTES {
        return Err(Error::invalid(format!("standard input is over {} MiB", MAX_STDIN_BYTES >> 20)));
    }
    decode_text(&piped).ok_or_else(|| unreadable("it is not Unicode text; convert it to UTF-8"))
}

/// The part of a prompt that is piped in. A terminal gives none.
pub(super) async fn prompt(limit: usize) -> Result<String> {
    if io::stdin().is_terminal() {
        return Ok(String::new());
    }
    let (mut stdin, mut bytes) = (tokio::io::stdin().take((limit as u64).saturating_add(1)), Vec::new());
    if tokio::time::timeout(PATIENCE, stdin.read_to_end(&mut bytes)).await.is_err() && bytes.is_empty() {
        terminal::note("waiting for standard input to end; with nothing to pipe in, add </dev/null");
    }
    stdin.read_to_end(&mut bytes).await.map_err(unreadable)?;
    decode(&bytes, limit)
}

/// Piped bytes as text, without their last line end.
pub(super) fn decode(bytes: &[u8], limit: usize) -> Result<String> {
    if bytes.len() > limit {
        let message = format!("standard input is over limits.maxPromptBytes ({limit}); use --file, or raise the limit");
        return Err(Error::too_large(message));
    }
    let text = match decode_text(bytes) {
        Some(text) => text,
        None if bytes.contains(&0) => {
            return Err(Error::invalid(
                "standard input is not UTF-8 text; convert it, or give an image or PDF with --file",
            ));
        }
        // A diff holds each file in that file's own encoding.
        None => {
            terminal::warn("standard input has bytes that are not UTF-8, which were read as \u{fffd}");
            String::from_utf8_lossy(bytes).into_owned()
        }
    };
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

pub(super) fn unreadable(cause: impl Display) -> Error {
    Error::invalid(format!("cannot read standard input: {cause}"))
}
