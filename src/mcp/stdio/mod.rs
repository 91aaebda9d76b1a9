//! MCP over a pair of byte streams, one JSON message a line.

mod decode;
mod envelope;
mod fast;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod outbox;
mod transport;

use std::time::Duration;

use callboard_actors::supervision::Task;
use rmcp::{ServiceExt, service::ServerInitializeError};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};

use super::Server;
use crate::{Error, Reason, Result, Runtime, api::ToolSet};
use transport::LineTransport;

/// How long work under way may go on once the client has left. Clients send SIGKILL a few seconds after they close our
/// input.
const GRACE: Duration = Duration::from_secs(1);
/// The same after a signal. Claude Code sends SIGKILL half a second after its first, and the turns that are cut off
/// need the rest of that for their receipts.
const GRACE_IF_SIGNALLED: Duration = Duration::from_millis(100);
/// How long the last replies get to reach the client.
const FLUSH: Duration = Duration::from_secs(2);

/// Serves MCP on standard input and output until the input ends, and then shuts the runtime down.
pub async fn serve_stdio(runtime: Runtime) -> Result<()> {
    Service::new(runtime).serve_stdio().await
}

/// Serves one MCP client on any byte streams until the input ends. The runtime goes on.
pub async fn serve(
    runtime: Runtime,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<()> {
    Service::new(runtime).serve(input, output).await
}

/// An MCP server for one client, with more to set than [`serve`] and [`serve_stdio`] have.
#[derive(Debug)]
#[must_use]
pub struct Service {
    runtime: Runtime,
    tools: Vec<ToolSet>,
}

impl Service {
    /// A server with the core tools.
    pub fn new(runtime: Runtime) -> Self {
        Self { runtime, tools: vec![ToolSet::Core] }
    }

    /// Chooses the tools that it offers.
    pub fn tools(self, sets: impl IntoIterator<Item = ToolSet>) -> Self {
        Self { tools: sets.into_iter().collect(), ..self }
    }

    /// As [`serve_stdio`].
    pub async fn serve_stdio(self) -> Result<()> {
        let server = Server::new(self.runtime, &self.tools);
        serve_until(server, tokio::io::stdin(), tokio::io::stdout(), std::future::pending()).await
    }

    /// As [`serve`].
    pub async fn serve(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<()> {
        converse(Server::new(self.runtime, &self.tools), input, output, std::future::pending(), async |_| {}).await
    }
}

/// As [`serve_stdio`], ending also when `stop` resolves.
pub(crate) async fn serve_until(
    server: Server,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let runtime = server.runtime().clone();
    converse(server, input, output, stop, async move |grace| runtime.shutdown(grace).await).await
}

async fn converse(
    server: Server,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    stop: impl Future<Output = ()>,
    wind_down: impl AsyncFn(Duration),
) -> Result<()> {
    let (transport, outbox) = LineTransport::new(input, server.runtime().limits());
    let writer = Task::new(tokio::spawn(outbox.clone().write_to(output)));
    let serving = async {
        // Boxed, since rmcp moves the future of a request several times, and it is as large as that of any method.
        let result = match server.into_dyn().serve(transport).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| Error::internal(error.to_string())),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(Reason::HandshakeFailed.error(format!("the MCP handshake failed: {error}"))),
        };
        outbox.input_ended.cancel();
        outbox.close();
        let _ = writer.await;
        result
    };
    let ending = async {
        let after_input = async {
            outbox.input_ended.cancelled().await;
            // Calls that were piped in just before the end have not been admitted yet, and shutdown would refuse them.
            wind_down(timeout(GRACE, outbox.all_answered()).await.map_or(Duration::ZERO, |()| GRACE)).await;
        };
        // It hurries the other, since a client may close our input and then signal.
        let after_signal = async {
            stop.await;
            wind_down(GRACE_IF_SIGNALLED).await;
        };
        tokio::select! {
            () = after_input => {}
            () = after_signal => {}
        }
        outbox.input_ended.cancel();
    };
    let (mut serving, mut ending) = (std::pin::pin!(serving), std::pin::pin!(ending));
    tokio::select! {
        result = &mut serving => {
            ending.await;
            result
        }
        () = &mut ending => timeout(FLUSH, serving).await.unwrap_or(Ok(())),
    }
}
