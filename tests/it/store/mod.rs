//! The contract of every store, and what is particular to SQLite.

pub mod contract;
mod crashes;
mod faults;
mod formats;
mod ledger;
mod removal;
mod spending;
mod versions;

use std::path::PathBuf;

use crate::support::Home;

fn database(home: &Home) -> PathBuf {
    home.path().join("state/callboard.db")
}
