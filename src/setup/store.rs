//! Opening the store that the config names.

#[cfg(feature = "postgres")]
use crate::store::PostgresStore;
use crate::{
    Builder, Config, Error, Result,
    store::{SqliteStore, is_postgres_url, sqlite_file},
};

/// Gives `builder` the store that the `store` setting names.
pub(crate) async fn select_store(builder: Builder, config: &Config) -> Result<Builder> {
    match config.store() {
        "memory" => Ok(builder),
        "sqlite" => Ok(builder.store(SqliteStore::open_or_wait(sqlite_file()?).await?)),
        #[cfg(feature = "postgres")]
        url if is_postgres_url(url) => {
            let lease = std::time::Duration::from_millis(config.limits.lease_ms);
            Ok(builder.store(PostgresStore::open_or_wait(url, lease).await?))
        }
        #[cfg(not(feature = "postgres"))]
        url if is_postgres_url(url) => Err(Error::config("this Callboard was built without the feature postgres")),
        // The value is not repeated, since it may be a URL with a password.
        _ => Err(Error::config("store must be \"sqlite\", \"memory\" or a postgres:// URL")),
    }
}
