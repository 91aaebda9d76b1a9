//! Child processes.

/// Call this first in `main`.
pub fn reap_if_asked() {}
