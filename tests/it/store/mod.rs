//! The SQLite store.

mod crashes;
mod faults;
mod formats;
mod ledger;
mod versions;

mod contract {
    use callboard::{async_trait, store::SqliteStore};
    use callboard_actors::store::{Store, contract::Backend};

    struct File(tempfile::TempDir);

    #[async_trait]
    impl Backend for File {
        async fn node(&self) -> Box<dyn Store> {
            Box::new(SqliteStore::open(self.0.path().join("db")).await.unwrap())
        }
    }

    callboard_actors::store_contract!(File(tempfile::tempdir().unwrap()));
}

use std::path::PathBuf;

use crate::support::Home;

fn database(home: &Home) -> PathBuf {
    home.path().join("state/callboard.db")
}
