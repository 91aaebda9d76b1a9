//! Connections: how many there may be, how slow they may be, and how they end.

use std::{io, pin::pin, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use crate::{Error, api, platform::net};

/// The most that a connection buffers in each direction, and so the size of a request's headers.
const BUFFER_BYTES: usize = 64 << 10;
/// How long replies that are on their way get once the server stops.
const LAST_REPLIES: Duration = Duration::from_secs(1);
/// Connections over the limit that are being told so. Any more are just closed.
const MAX_REFUSALS: usize = 64;
/// The pause after a failed accept, which usually means that no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Acceptor {
    pub(super) router: Router,
    pub(super) max_connections: usize,
    pub(super) timeout: Duration,
    /// Ends the responses that would otherwise go on for ever.
    pub(super) closing: CancellationToken,
}

impl Acceptor {
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.timeout).max_buf_size(BUFFER_BYTES);
        let (graceful, mut connections, mut refusals) = (GracefulShutdown::new(), JoinSet::new(), JoinSet::new());
        let _closing = self.closing.drop_guard_ref();
        let mut stop = pin!(stop);
        loop {
            let accepted = tokio::select! {
                () = &mut stop => break,
                Some(_) = connections.join_next() => continue,
                Some(_) = refusals.join_next() => continue,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((socket, _)) if connections.len() < self.max_connections => {
                    let _ = socket.set_nodelay(true);
                    net::limit_unsent(&socket, BUFFER_BYTES as u32);
                    // hyper bounds only the wait for headers, and would write for ever to a client that reads nothing.
                    let mut socket = TimeoutWriter::new(socket);
                    socket.set_timeout(Some(self.timeout));
                    let socket = TokioIo::new(Box::pin(socket));
                    let connection = http.serve_connection(socket, TowerToHyperService::new(self.router.clone()));
                    connections.spawn(graceful.watch(connection));
                }
                Ok((socket, _)) if refusals.len() < MAX_REFUSALS => {
                    refusals.spawn(timeout(LAST_REPLIES, refuse(socket, self.max_connections)));
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
        drop(listener);
        let mut closed = pin!(graceful.shutdown());
        if timeout(LAST_REPLIES, &mut closed).await.is_err() {
            self.closing.cancel();
            let _ = timeout(LAST_REPLIES, closed).await;
        }
        tokio::join!(connections.shutdown(), refusals.shutdown());
    }
}

async fn refuse(mut socket: TcpStream, max: usize) -> io::Result<()> {
    let error = Error::overloaded(format!("{max} connections are open (http.maxConnections); try again shortly"));
    let body = api::json(&error).to_string();
    let head =
        "HTTP/1.1 429 Too Many Requests\r\nretry-after: 1\r\nconnection: close\r\ncontent-type: application/json";
    // A client takes a reply that comes before its request for a fault.
    socket.readable().await?;
    socket.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    // Closing with the request unread would reset the connection, and the reply could be lost.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.map(drop)
}
