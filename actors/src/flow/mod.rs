//! Workflows and fan-out.
