//! Every store format must open, whole, in every later version.
//!
//! `tests/fixtures/store-vN.db` was written by a version whose format was N, and `store-vN.json` is what that version
//! read back from it. Neither is ever written again. A later version may show more fields, and no fewer.

use std::path::Path;

use callboard::{Builder, store::SqliteStore};

use crate::release::{fixture, stored, write_json_once, write_once};

fn store(database: &Path) -> impl AsyncFn(Builder) -> Builder {
    async move |builder: Builder| builder.store(SqliteStore::open(database).await.unwrap())
}

#[tokio::test]
async fn format_1_opens_whole_and_its_conversations_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("db");
    std::fs::copy(fixture("store-v1.db"), &database).unwrap();
    stored::assert_opens_whole_and_goes_on(&store(&database), "store-v1.json").await;
}

#[tokio::test]
async fn format_2_opens_whole_and_its_conversations_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("db");
    std::fs::copy(fixture("store-v2.db"), &database).unwrap();
    stored::assert_opens_whole_and_goes_on(&store(&database), "store-v2.json").await;
}

#[tokio::test]
#[ignore = "writes the fixture of a new store format; run it once, when the format's number goes up"]
async fn write_the_fixture_of_this_format() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("db");
    stored::fill(&store(&database)).await;

    let bytes = std::fs::read(&database).unwrap();
    let format = u32::from_be_bytes(bytes[60..64].try_into().unwrap());
    write_once(&fixture(&format!("store-v{format}.db")), bytes);
    write_json_once(&fixture(&format!("store-v{format}.json")), &stored::contents(&store(&database)).await);
}
