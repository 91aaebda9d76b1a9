//! A command that is run to its end, such as a project's tests.

use std::{collections::VecDeque, process::ExitStatus, sync::Mutex, time::Duration};

use callboard_actors::lock;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{LAST_WORDS, Program};
use crate::{
    Result,
    platform::children::Keeper,
    wire::{Secrets, escapes::clean},
};

/// A compiler names the cause first, and a test runner last, so both ends of a long output are kept.
const HEAD_BYTES: usize = 4 << 10;
const TAIL_BYTES: usize = 12 << 10;
/// More than any secret is long.
const WORD_BYTES: usize = 1 << 10;

/// How a command ended.
pub(crate) struct Finished {
    /// There is none if it was killed.
    pub code: Option<i32>,
    /// Its stdout and stderr as they came, without escapes or secrets, and then why it was killed.
    pub output: String,
}

#[derive(Default)]
struct Output {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

/// Runs `program` with no input, for at most `deadline`. Nothing that it started outlives it, or a drop of this future.
/// An error calls it `who`, and if it is missing sends the user to `setting`.
pub(crate) async fn run(program: &Program, who: &str, setting: &str, deadline: Duration) -> Result<Finished> {
    feed(program, &[], who, setting, deadline).await
}

/// As [`run`], with `input` on its stdin.
pub(crate) async fn feed(
    program: &Program,
    input: &[u8],
    who: &str,
    setting: &str,
    deadline: Duration,
) -> Result<Finished> {
    let ((exit, mut exited), stop) = (watch::channel(None), CancellationToken::new());
    let stop_on_drop = stop.clone().drop_guard();
    let started = super::start(program, who, setting, false, Keeper { exit, stop }).await?;
    let mut stdin = started.stdin;
    // A program need not read it.
    let feeding = async move { drop(stdin.write_all(input).await) };
    let output = Mutex::<Output>::default();
    let reading = async { tokio::join!(feeding, gather(started.stdout, &output), gather(started.stderr, &output)) };
    let (ended, over) = (CancellationToken::new(), CancellationToken::new());
    let waiting = async {
        let exit = timeout(deadline, exited.wait_for(Option::is_some)).await;
        let exit = exit.map(|exit| exit.ok().and_then(|exit| (*exit)?.0));
        // This stops what is left of it. The channel closes once all of that is gone.
        drop(stop_on_drop);
        while exited.changed().await.is_ok() {}
        // A descendant that got away can hold the pipes open.
        ended.run_until_cancelled(sleep(LAST_WORDS)).await;
        over.cancel();
        exit
    };
    let reading = async {
        over.run_until_cancelled(reading).await;
        ended.cancel();
    };
    let (exit, ()) = tokio::join!(waiting, reading);
    let code = exit.as_ref().ok().and_then(|status| status.as_ref().and_then(ExitStatus::code));
    let ending = match exit {
        _ if code.is_some() => String::new(),
        Ok(Some(status)) => format!("\n[{status}]"),
        Ok(None) => "\n[it was killed]".to_owned(),
        Err(_) => format!("\n[it was stopped after {} ms]", deadline.as_millis()),
    };
    let output = std::mem::take(&mut *lock(&output)).text(&program.secret_values()) + &ending;
    Ok(Finished { code, output: output.trim().to_owned() })
}

async fn gather(mut pipe: impl AsyncRead + Unpin, output: &Mutex<Output>) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(read @ 1..) = pipe.read(&mut buffer).await {
        lock(output).feed(&buffer[..read]);
        // A flood must not starve other tasks.
        tokio::task::yield_now().await;
    }
}

impl Output {
    fn feed(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES)).len();
    }

    fn text(self, secrets: &Secrets) -> String {
        let Self { mut head, tail, dropped } = self;
        let mut tail = Vec::from(tail);
        if dropped > 0 {
            // The words at the cuts go too, since half a secret would not be masked.
            let all = head.len() + dropped + tail.len();
            let in_word = |byte: &&u8| !byte.is_ascii_whitespace();
            head.truncate(head.len() - head.iter().rev().take(WORD_BYTES).take_while(in_word).count());
            tail.drain(..tail.iter().take(WORD_BYTES).take_while(in_word).count());
            head.extend(format!("\n[{} bytes were left out]\n", all - head.len() - tail.len()).bytes());
        }
        head.extend(tail);
        secrets.mask(&clean(&String::from_utf8_lossy(&head)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_of_a_long_output_are_kept_and_no_part_of_a_secret() {
        let mut output = Output::default();
        output.feed(b"first ");
        (0..5000).for_each(|_| output.feed(b"sk-123456789 "));
        output.feed(b"\x1b[31mlast");
        let text = output.text(&Secrets::new(["sk-123456789"], 8));
        assert!(text.starts_with("first [secret] ") && text.ends_with("[secret] last"));
        assert!(text.contains(" bytes were left out]\n") && !text.contains("sk") && !text.contains("789 "));

        let mut word = Output::default();
        word.feed(&[b'x'; 40_000]);
        assert_eq!(word.text(&Secrets::default()).matches('x').count(), HEAD_BYTES + TAIL_BYTES - 2 * WORD_BYTES);
    }
}
