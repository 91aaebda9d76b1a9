//! The one budget of bytes for what callers and agents send: uploads, prompts, answers and conversations.

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use crate::{Error, Limits, Result, now_ms};

/// Enough for an answer of the default `maxAnswerBytes` beside some other work.
const DEFAULT_BYTES: usize = 384 << 20;
/// How often a prompt or an answer is in memory at once: for its readers, the store, and the agent's own protocol.
pub(super) const COPIES: usize = 4;
/// A share this small is never refused, so a cancel and ordinary work get through. Admission bounds their number.
const SMALL_BYTES: usize = 256 << 10;
/// Idle sessions keep their conversations only while no more than this part of the budget is in use.
const CACHE_PART: usize = 8;
/// How long health tells of a refusal.
const REMEMBERED_MS: u64 = 60_000;

pub(crate) struct Memory {
    limit: usize,
    used: AtomicUsize,
    refused_at: AtomicU64,
}

/// Bytes that count against the budget until this is dropped.
#[doc(hidden)]
pub struct Share {
    memory: Arc<Memory>,
    bytes: usize,
}

impl Memory {
    pub fn new(limits: &Limits) -> Arc<Self> {
        let largest_turn = [limits.max_prompt_bytes, limits.max_attachment_bytes, limits.max_answer_bytes];
        let largest_turn = largest_turn.into_iter().fold(0, usize::saturating_add).saturating_mul(COPIES);
        let limit = limits
            .max_memory_bytes
            .unwrap_or(DEFAULT_BYTES.max(largest_turn.saturating_add(largest_turn / CACHE_PART)));
        Arc::new(Self { limit, used: AtomicUsize::new(0), refused_at: AtomicU64::new(0) })
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share { memory: self.clone(), bytes: 0 }
    }

    pub fn has_room_for_caches(&self) -> bool {
        self.used.load(Relaxed) <= self.limit / CACHE_PART
    }

    pub fn warning(&self) -> Option<String> {
        let (used, limit) = (self.used.load(Relaxed), self.limit);
        let is_recent = now_ms().saturating_sub(self.refused_at.load(Relaxed)) < REMEMBERED_MS;
        is_recent.then(|| {
            format!("work was refused for lack of memory (limits.maxMemoryBytes); {used} of {limit} bytes are in use")
        })
    }
}

impl Share {
    /// Counts `bytes` more, or refuses them.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        let Memory { limit, used, refused_at } = &*self.memory;
        let is_small = self.bytes.saturating_add(bytes) <= SMALL_BYTES;
        let fit = |used: usize| used.checked_add(bytes).filter(|used| is_small || used <= limit);
        if used.fetch_update(Relaxed, Relaxed, fit).is_err() {
            refused_at.store(now_ms(), Relaxed);
            let full =
                format!("Callboard is at its limit of {limit} bytes of prompts and answers (limits.maxMemoryBytes)");
            return Err(Error::overloaded(full + "; try again shortly"));
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Counts `bytes` in all, for what is in memory already and cannot be refused.
    pub(crate) fn set(&mut self, bytes: usize) {
        // Added first, so that the sum never passes below zero.
        self.memory.used.fetch_add(bytes, Relaxed);
        self.memory.used.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Relaxed);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
