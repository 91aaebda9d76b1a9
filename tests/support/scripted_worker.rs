//! An ACP worker for tests.

fn main() {}
