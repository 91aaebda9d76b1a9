//! Workers, against real child processes.
