//! A database of its own for each test, on the server that `tests/it/cluster/run` starts.

use tokio_postgres::{Client, NoTls};

pub struct Database {
    /// The server's URL, with a user who may create databases, and with no database or options.
    pub server: String,
    pub name: String,
}

impl Database {
    pub async fn new() -> Self {
        Self::with("").await
    }

    pub async fn with(options: &str) -> Self {
        let server = std::env::var("CALLBOARD_TEST_POSTGRES").expect("this needs PostgreSQL: use tests/it/cluster/run");
        let name = format!("callboard_{}", uuid::Uuid::new_v4().simple());
        let create = format!("CREATE DATABASE {name} TEMPLATE template0 {options}");
        connect(&format!("{server}/postgres")).await.batch_execute(&create).await.unwrap();
        Self { server, name }
    }

    pub fn url(&self) -> String {
        format!("{}/{}", self.server, self.name)
    }

    pub async fn client(&self) -> Client {
        connect(&self.url()).await
    }

    /// The one `bigint` that `sql` selects.
    pub async fn number(&self, sql: &str) -> i64 {
        self.client().await.query_one(sql, &[]).await.unwrap().get(0)
    }
}

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}
