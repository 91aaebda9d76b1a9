//! Getting in: TLS, passwords, privileges, and what is said when that fails.

use callboard::{Error, ErrorKind, store::PostgresStore};
use serde_json::json;

use super::{Database, LONG_LEASE, open, server_file};
use crate::support::{Home, soon};

async fn refusal(url: &str) -> Error {
    let error = PostgresStore::open(url, LONG_LEASE).await.err().expect("it was accepted");
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    error
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn tls_is_used_and_checked_as_sslmode_asks() {
    let database = Database::new().await;
    // The server's certificate is for localhost alone.
    for (host, mode, roots, expected) in [
        ("127.0.0.1", "disable", None, Ok(false)),
        ("127.0.0.1", "prefer", None, Ok(true)),
        ("127.0.0.1", "require", None, Ok(true)),
        ("127.0.0.1", "require", Some("stranger.crt"), Err("UnknownIssuer")),
        ("127.0.0.1", "verify-ca", Some("root.crt"), Ok(true)),
        ("127.0.0.1", "verify-ca", Some("stranger.crt"), Err("UnknownIssuer")),
        ("127.0.0.1", "verify-ca", None, Err("sslrootcert")),
        ("127.0.0.1", "verify-full", Some("root.crt"), Err("not valid for name")),
        ("localhost", "verify-full", Some("root.crt"), Ok(true)),
        ("localhost", "verify-full", Some("server.crt"), Ok(true)),
        ("localhost", "verify-full", Some("root.key"), Err("no PEM certificate")),
        ("localhost", "verify-full", Some("missing.crt"), Err("missing.crt")),
        ("localhost", "verify-full", None, Err("UnknownIssuer")),
    ] {
        let roots = roots.map(|file| format!("&sslrootcert={}", server_file(file).display())).unwrap_or_default();
        let url = format!("{}?hostaddr=127.0.0.1&sslmode={mode}{roots}", database.url().replace("127.0.0.1", host));
        match expected {
            Ok(encrypted) => {
                let store = open(&url).await;
                let node = callboard_actors::store::Store::node(&store);
                let sql = format!(
                    "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                     WHERE application_name = 'callboard {node}' AND ssl = {encrypted}"
                );
                assert_eq!(database.number(&sql).await, 1, "{mode}{roots}");
            }
            Err(cause) => {
                let error = refusal(&url).await;
                assert!(error.message().contains(cause), "{mode}{roots}: {error}");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_user_with_a_client_certificate_needs_only_its_own_schema() {
    let database = Database::new().await;
    let admin = database.client().await;
    admin.batch_execute("CREATE USER by_certificate").await.unwrap();
    let address = database.url().rsplit_once('@').unwrap().1.to_owned();
    let bare = format!("postgres://by_certificate@{address}?sslmode=require");
    let [cert, key] = ["client.crt", "client.key"].map(server_file);
    let url = format!("{bare}&sslcert={}&sslkey={}", cert.display(), key.display());

    assert!(refusal(&bare).await.message().contains("client certificate"));
    assert!(refusal(&url).await.message().contains("create the schema callboard"));
    admin.batch_execute("CREATE SCHEMA callboard AUTHORIZATION by_certificate").await.unwrap();
    open(&url).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_database_that_cannot_be_used_is_refused_with_the_cause() {
    let latin = Database::with("ENCODING LATIN1").await;
    assert!(refusal(&latin.url()).await.message().contains("UTF8"));
    assert!(refusal(&format!("{}/missing", latin.server)).await.message().contains("createdb"));

    let taken = Database::new().await;
    taken.client().await.batch_execute("CREATE SCHEMA callboard; CREATE TABLE callboard.sessions ()").await.unwrap();
    assert!(refusal(&taken.url()).await.message().contains("nothing else may use that schema"));
    assert_eq!(taken.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'callboard'").await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_wrong_password_is_reported_and_never_shown() {
    let address = Database::new().await.url().rsplit_once('@').unwrap().1.to_owned();
    let home = Home::new(json!({"store": format!("postgres://callboard:hunter2@{address}")}));
    let output = soon(home.command(&["serve"]).env("CALLBOARD_LOG", "trace").output()).await.unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(said.contains("password authentication failed") && !said.contains("hunter2"), "{said}");
}
