//! What holds for any URL of a store. It is read, and nothing is connected to.

use super::{PostgresStore, url};
use crate::wire::fuzz::SECRET;

impl PostgresStore {
    /// The password never shows, whatever follows it and whatever is in it.
    pub(crate) fn fuzz_url(text: &str) {
        for url in [format!("postgres://u:{SECRET}@{text}"), format!("postgres://u:{SECRET}{text}{SECRET}@host/db")] {
            let said = url::parse(&url).map_or_else(
                |error| error.to_string(),
                |settings| {
                    assert!(!settings.hosts.is_empty() && settings.pool_size > 0);
                    settings.place
                },
            );
            assert!(text.contains(SECRET) || !said.contains(SECRET), "{said}");
        }
    }
}
