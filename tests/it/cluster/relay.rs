//! A TCP relay to the tests' database, which can fail as a network does.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::Database;

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    Sound,
    /// Connections stay open, and carry nothing until it is sound again.
    Silent,
    /// Connections are closed at once.
    Down,
    /// The next request that holds these bytes arrives, and its connection closes in place of the reply.
    LoseReplyTo(&'static str),
    /// The next request that holds these bytes arrives without its last message, `Sync`, and then there is silence.
    /// That leaves its transaction open, as a process does that froze at the worst moment.
    FreezeIn(&'static str),
}

pub struct Relay {
    /// The database, by way of the relay.
    pub url: String,
    pub network: watch::Sender<Network>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(database: &Database) -> Self {
        let (user, address) = database.server.rsplit_once('@').unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{user}@{}/{}?sslmode=disable", listener.local_addr().unwrap(), database.name);
        let network = watch::Sender::new(Network::Sound);
        let (address, shared) = (address.to_owned(), network.clone());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, TcpStream::connect(&address).await.unwrap(), shared.clone()));
            }
        });
        Self { url, network, _task: AbortOnDropHandle::new(task) }
    }

    pub fn set(&self, network: Network) {
        self.network.send_replace(network);
    }
}

async fn carry(mut client: TcpStream, mut server: TcpStream, network: watch::Sender<Network>) -> std::io::Result<()> {
    const SYNC_BYTES: usize = 5;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut changes, mut request, mut reply) = (network.subscribe(), vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        let now = *changes.borrow_and_update();
        if now == Network::Down {
            return Ok(());
        }
        tokio::select! {
            biased;
            _ = changes.changed() => {}
            read = client.read(&mut request), if now != Network::Silent => {
                let request = &request[..read?];
                let holds = |marker: &str| request.windows(marker.len()).any(|bytes| bytes == marker.as_bytes());
                match now {
                    _ if request.is_empty() => return Ok(()),
                    Network::LoseReplyTo(marker) if holds(marker) => {
                        network.send_replace(Network::Sound);
                        server.write_all(request).await?;
                        return server.read(&mut reply).await.map(drop);
                    }
                    Network::FreezeIn(marker) if holds(marker) => {
                        network.send_replace(Network::Silent);
                        server.write_all(&request[..request.len() - SYNC_BYTES]).await?;
                        return std::future::pending().await;
                    }
                    _ => server.write_all(request).await?,
                }
            }
            read = server.read(&mut reply), if now != Network::Silent => match read? {
                0 => return Ok(()),
                length => client.write_all(&reply[..length]).await?,
            },
        }
    }
}
