//! The handle's methods, by subject. Each only passes the call on.

mod agents;
mod flows;
mod sessions;
mod tools;
mod turns;
