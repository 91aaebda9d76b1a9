//! Connections: the pool, and the deadline on everything that uses it.

use std::{sync::Arc, time::Duration};

use callboard_actors::NodeId;
use deadpool_postgres::{ClientWrapper, Connect, Manager, ManagerConfig, Object, Pool};
use futures::future::BoxFuture;
use tokio::{
    sync::Notify,
    task::JoinHandle,
    time::{Instant, timeout, timeout_at},
};
use tokio_postgres::{AsyncMessage, Client, Config, Row, types::ToSql};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    fault::{Fault, Outcome},
    url::{self, Settings},
};
use crate::{Error, Result};

/// How long a call may take, with its wait for a connection.
pub(super) const DEADLINE: Duration = Duration::from_secs(10);

/// What the store relies on, whatever the server's defaults are. A stricter `synchronous_commit` is kept.
const SETTINGS: &str = "
    SET statement_timeout = '10s';
    SET idle_in_transaction_session_timeout = '10s';
    SET default_transaction_isolation = 'read committed';
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Database {
    /// Names the database in messages.
    pub place: String,
    config: Config,
    connector: Connector,
    pool: Pool,
}

#[derive(Clone)]
struct Connector {
    tls: MakeRustlsConnect,
    node: NodeId,
    news: Arc<Notify>,
}

impl Connect for Connector {
    fn connect(&self, config: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), tokio_postgres::Error>> {
        let (config, Self { tls, node, news }) = (config.clone(), self.clone());
        Box::pin(async move {
            let (client, mut connection) = config.connect(tls).await?;
            // A connection's failure is reported by the next query on it.
            let driver = tokio::spawn(async move {
                while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
                    if matches!(message, AsyncMessage::Notification(from) if from.payload() != node.as_str()) {
                        news.notify_one();
                    }
                }
            });
            client.batch_execute(SETTINGS).await?;
            Ok((client, driver))
        })
    }
}

impl Database {
    /// Nothing is contacted yet. `news` is notified when another node says that it has written.
    pub fn new(url: &str, node: &NodeId, news: Arc<Notify>) -> Result<Self> {
        let Settings { mut config, tls, pool_size, place } = url::parse(url)?;
        // Other nodes find a dead node's connections by this name.
        config.application_name(format!("callboard {node}"));
        let connector = Connector { tls: tls.connector()?, node: node.clone(), news };
        let manager = Manager::from_connect(config.clone(), connector.clone(), ManagerConfig::default());
        let pool = Pool::builder(manager).max_size(pool_size).build();
        let pool = pool.map_err(|error| Error::internal(format!("the connection pool cannot be made: {error}")))?;
        Ok(Self { place, config, connector, pool })
    }

    /// A connection outside the pool, which a busy pool cannot delay.
    pub async fn connect(&self) -> Outcome<ClientWrapper> {
        // Each host gets its own time, or a dead first one would hide the rest.
        let hosts = u32::try_from(self.config.get_hosts().len()).unwrap_or(1).max(1);
        let limit = self.config.get_connect_timeout().unwrap_or(&DEADLINE).saturating_mul(hosts);
        let (client, driver) = within(limit, async { Ok(self.connector.connect(&self.config).await?) }).await?;
        Ok(ClientWrapper::new(client, driver))
    }

    pub async fn client(&self) -> Outcome<Object> {
        within(DEADLINE, async { Ok(self.pool.get().await?) }).await
    }

    /// Drops the idle connections, which may lead to a server that is gone.
    pub fn reset(&self) {
        self.pool.retain(|_, _| false);
    }

    pub fn close(&self) {
        self.pool.close();
    }
}

pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(Fault::silence(limit)))
}

/// Something that runs a statement. Outside a transaction, each is a transaction of its own.
pub(super) trait Query: Sync {
    fn rows(&self, sql: &str, params: Params<'_>) -> impl Future<Output = Outcome<Vec<Row>>> + Send;

    /// For a statement that always gives a row.
    fn row(&self, sql: &str, params: Params<'_>) -> impl Future<Output = Outcome<Row>> + Send {
        async move { Ok(self.rows(sql, params).await?.pop().ok_or_else(|| Error::internal("a query gave no row"))?) }
    }
}

impl Query for ClientWrapper {
    async fn rows(&self, sql: &str, params: Params<'_>) -> Outcome<Vec<Row>> {
        Ok(self.query(&self.prepare_cached(sql).await?, params).await?)
    }
}

impl Query for deadpool_postgres::Transaction<'_> {
    async fn rows(&self, sql: &str, params: Params<'_>) -> Outcome<Vec<Row>> {
        Ok(self.query(&self.prepare_cached(sql).await?, params).await?)
    }
}

impl Query for Database {
    async fn rows(&self, sql: &str, params: Params<'_>) -> Outcome<Vec<Row>> {
        let deadline = Instant::now() + DEADLINE;
        let client = self.client().await?;
        let rows = timeout_at(deadline, client.rows(sql, params)).await.unwrap_or(Err(Fault::silence(DEADLINE)));
        if rows.is_err() {
            // It may be stuck, or lead to a server that is no longer the primary.
            drop(Object::take(client));
        }
        rows
    }
}
