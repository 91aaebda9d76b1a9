//! Reaching one server: which transport and which handshake, and what to say when none works.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use async_trait::async_trait;
use callboard_actors::{
    link::Attempt,
    tool_server::{Dialer, Wire},
};
use secrecy::ExposeSecret;

use super::{
    Handshake, McpServer,
    client::Client,
    line::{Ending, Trouble},
    peer::{Peer, Place},
    remote::Remote,
    sse, stdio, streamable,
};
use crate::{
    Error, ErrorKind, Reason, Result,
    config::servers::{ServerConfig, ServerTransport},
    process::{self, Program},
};

pub(super) struct Dial {
    id: String,
    config: Arc<ServerConfig>,
    target: Target,
    /// What to try, in order, each on a connection of its own.
    ways: Vec<(ServerTransport, Handshake)>,
    /// The way that worked last time, which is tried first.
    known: AtomicUsize,
}

enum Target {
    Program(Program),
    Remote(Arc<Remote>),
}

impl Dial {
    /// The fault goes on from the server's place in the config file.
    pub fn new(server: &McpServer) -> Result<Self, String> {
        let McpServer { id, config, withheld, .. } = server;
        let transport = config.transport()?;
        let target = match (&config.command, &config.url) {
            (_, Some(_)) => Target::Remote(Arc::new(Remote::new(server)?)),
            (command, None) => Target::Program(Program {
                held: Default::default(),
                command: command.clone().unwrap_or_default(),
                args: config.args.clone(),
                env: config.env.iter().map(|(name, value)| (name.clone(), value.expose_secret().to_owned())).collect(),
                cwd: config.cwd.clone(),
                withheld: withheld.clone(),
                secrets: Vec::new(),
            }),
        };
        let ways = ways(transport, config.handshake);
        Ok(Self { id: id.clone(), config: config.clone().into(), target, ways, known: AtomicUsize::new(0) })
    }

    async fn try_way(&self, attempt: &Attempt, (transport, handshake): (ServerTransport, Handshake)) -> Result<Client> {
        let ending = Ending::default();
        let peer = |place| Peer { id: self.id.clone(), place, ending: ending.clone() };
        let (line, peer) = match &self.target {
            Target::Program(program) => {
                let spawned = process::spawn(program, &format!("MCP server {:?}", self.id), "its command").await?;
                attempt.set_pid(spawned.process.pid);
                let (line, process) = stdio::open(spawned, &ending);
                (line, peer(Place::Child(process)))
            }
            Target::Remote(remote) => {
                let peer = peer(Place::Remote(remote.clone()));
                let client = remote.client.get(&remote.url, &remote.headers).await.cloned().map_err(|cause| {
                    Error::config(format!("MCP server {:?} cannot set up its connection: {cause}", self.id))
                })?;
                let line = if transport == ServerTransport::Sse {
                    let opening = async {
                        sse::open(client, remote, &ending).await.map_err(|trouble: Trouble| peer.error(&trouble))
                    };
                    attempt.within("name its endpoint", opening).await?
                } else {
                    streamable::open(client, remote, &ending)
                };
                (line, peer)
            }
        };
        Client::start(peer, self.config.clone(), line, handshake, attempt).await
    }
}

#[async_trait]
impl Dialer for Dial {
    async fn dial(&self, attempt: &Attempt) -> Result<Box<dyn Wire>> {
        let known = self.known.load(Relaxed);
        let mut reported = None;
        for index in (known..self.ways.len()).chain(0..known) {
            let error = match self.try_way(attempt, self.ways[index]).await {
                Ok(client) => {
                    self.known.store(index, Relaxed);
                    return Ok(Box::new(client));
                }
                Err(error) => error,
            };
            let is_final = !another_way_may_work(&error);
            // That a transport which was only a guess failed too is no news.
            if reported.is_none() || self.ways[index].0 == self.ways[known].0 || error.kind() == ErrorKind::Auth {
                reported = Some(error);
            }
            if is_final {
                break;
            }
        }
        Err(reported.unwrap_or_else(|| Error::internal("there was no way to try")))
    }
}

/// Some older servers exit, or answer with an HTTP error, when the first request is not `initialize`. And config
/// files often give an HTTP+SSE address without saying so.
fn ways(transport: ServerTransport, handshake: Handshake) -> Vec<(ServerTransport, Handshake)> {
    let transports =
        [transport].into_iter().chain((transport == ServerTransport::Http).then_some(ServerTransport::Sse));
    let handshakes = [handshake].into_iter().chain((handshake == Handshake::Auto).then_some(Handshake::Initialize));
    transports.flat_map(|transport| handshakes.clone().map(move |handshake| (transport, handshake))).collect()
}

fn another_way_may_work(error: &Error) -> bool {
    !matches!(error.kind(), ErrorKind::Config | ErrorKind::Auth | ErrorKind::Timeout)
        && !matches!(Reason::of(error), Some(Reason::ConnectionFailed | Reason::StartFailed | Reason::ShuttingDown))
}
