//! Serves an agent over ACP.
