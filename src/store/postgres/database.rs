//! Connections: the pool, and the deadline on everything that uses it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use callboard_actors::{NodeId, lock};
use deadpool_postgres::{ClientWrapper, Connect, Manager, ManagerConfig, Object, Pool};
use futures::future::BoxFuture;
use tokio::{
    task::JoinHandle,
    time::{Instant, timeout, timeout_at},
};
use tokio_postgres::{AsyncMessage, Client, Config, Row, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    fault::{Fault, Outcome},
    feed::Heard,
    query::{Params, Query},
    url::{self, Settings},
};
use crate::{Error, Result};

/// How long a call may take, with its wait for a connection.
pub(super) const DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct Database {
    /// Names the database in messages.
    pub place: String,
    /// One for each host of the URL.
    hosts: Vec<Config>,
    connector: Connector,
    pool: Pool,
}

#[derive(Clone)]
struct Connector {
    tls: MakeRustlsConnect,
    node: NodeId,
    news: Arc<Heard>,
    /// The way in that last worked. The pool takes no other, and so follows the keeper to a new primary.
    chosen: Arc<Mutex<Config>>,
}

type Connecting<'a> = BoxFuture<'a, Result<(Client, JoinHandle<()>), tokio_postgres::Error>>;

impl Connect for Connector {
    fn connect(&self, _: &Config) -> Connecting<'_> {
        self.open(lock(&self.chosen).clone())
    }
}

impl Connector {
    fn open(&self, config: Config) -> Connecting<'_> {
        let Self { tls, node, news, .. } = self.clone();
        Box::pin(async move {
            let (client, mut connection) = config.connect(tls).await?;
            // A connection's failure is reported by the next query on it.
            let driver = tokio::spawn(async move {
                while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
                    if let AsyncMessage::Notification(notification) = message {
                        news.take_in(notification.payload(), &node);
                    }
                }
            });

            Ok((client, driver))
        })
    }
}

impl Database {
    /// Nothing is contacted yet. What other nodes say goes to `news`.
    pub fn new(url: &str, node: &NodeId, news: Arc<Heard>) -> Result<Self> {
        let Settings { mut hosts, tls, pool_size, place } = url::parse(url)?;
        // Other nodes find a dead node's connections by this name.
        hosts.iter_mut().for_each(|host| _ = host.application_name(format!("callboard {node}")));
        let chosen = Arc::new(Mutex::new(hosts[0].clone()));
        let connector = Connector { tls: tls.connector()?, node: node.clone(), news, chosen };
        let manager = Manager::from_connect(hosts[0].clone(), connector.clone(), ManagerConfig::default());
        let pool = Pool::builder(manager).max_size(pool_size).build();
        let pool = pool.map_err(|error| Error::internal(format!("the connection pool cannot be made: {error}")))?;
        Ok(Self { place, hosts, connector, pool })
    }

    /// A connection outside the pool, which a busy pool cannot delay, to the first host that takes writes.
    pub async fn connect(&self) -> Outcome<ClientWrapper> {
        let (chosen, mut faults) = (lock(&self.connector.chosen).clone(), Vec::new());
        let mut hosts: Vec<_> = self.hosts.iter().collect();
        // A dead host before it in the list would use up a part of the lease at every reconnection.
        hosts.sort_by_key(|host| (host.get_hosts(), host.get_ports()) != (chosen.get_hosts(), chosen.get_ports()));
        for host in hosts {
            match self.connect_to(host).await {
                Ok(client) => return Ok(client),
                Err(fault) => faults.push(fault),
            }
        }
        // While one host is only away, another's refusal need not be the last word.
        let telling = faults.into_iter().min_by_key(|fault| !matches!(fault, Fault::Away(_)));
        Err(telling.unwrap_or_else(|| Error::internal("the URL has no host").into()))
    }

    async fn connect_to(&self, host: &Config) -> Outcome<ClientWrapper> {
        // The driver's own timeout ends with the TCP handshake, and a host may accept and then say nothing.
        let attempt = async |config: Config| {
            let limit = config.get_connect_timeout().copied().unwrap_or(DEADLINE);
            let (client, driver) = within(limit, async { Ok(self.connector.open(config.clone()).await?) }).await?;
            *lock(&self.connector.chosen) = config;
            Ok(ClientWrapper::new(client, driver))
        };
        match attempt(host.clone()).await {
            // As libpq does, for a server that offers TLS and then lets nobody in through it.
            Err(Fault::Refused(cause)) if host.get_ssl_mode() == SslMode::Prefer => {
                attempt(host.clone().ssl_mode(SslMode::Disable).clone()).await.map_err(|_| Fault::Refused(cause))
            }
            connected => connected,
        }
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
