//! Callboard inside a larger service.

fn main() {}
