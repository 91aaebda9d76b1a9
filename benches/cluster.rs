//! Several nodes on PostgreSQL.

fn main() {}
