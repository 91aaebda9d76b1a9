//! Specialists, workflows and fan-out.
