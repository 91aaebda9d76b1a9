//! Callboard over HTTP.
