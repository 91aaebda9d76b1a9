//! The test suite that every store must pass.
