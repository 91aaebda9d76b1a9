//! The stores that outlast the process.

#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;

use std::path::PathBuf;

use callboard_actors::store::failure;
use secrecy::ExposeSecret;
use serde::{Serialize, de::DeserializeOwned};

pub use sqlite::SqliteStore;

use crate::{Builder, Config, Error, Result};

/// Gives `builder` the store that the `store` setting names.
pub(crate) async fn select(builder: Builder, config: &Config) -> Result<Builder> {
    match config.store.as_ref().map_or("sqlite", ExposeSecret::expose_secret) {
        "memory" => Ok(builder),
        "sqlite" => Ok(builder.store(SqliteStore::open_or_wait(state_dir()?.join("callboard.db")).await?)),
        // The value is not repeated, since it may be a URL with a password.
        _ => Err(Error::config("store must be \"sqlite\" or \"memory\"")),
    }
}

/// `CALLBOARD_STATE_DIR`, or else Callboard's place in the user's state folder.
pub(crate) fn state_dir() -> Result<PathBuf> {
    let named = std::env::var_os("CALLBOARD_STATE_DIR").filter(|path| !path.is_empty()).map(PathBuf::from);
    named
        .or_else(|| Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("callboard")))
        .ok_or_else(|| Error::config("this user has no home folder; set CALLBOARD_STATE_DIR, or use --store memory"))
}

fn encode(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).map_err(|error| Error::internal(format!("a record cannot be stored: {error}")))
}

/// Whatever was stored must be read back, so the parser's depth limit is off: records wrap JSON that was near it.
fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.disable_recursion_limit();
    let damaged = |error| failure(format!("the store holds a record that cannot be read: {error}")).retryable(false);
    T::deserialize(&mut parser).map_err(damaged)
}
