//! `callboard serve --http`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::ExitCode,
    time::Duration,
};

use tokio::net::{TcpListener, TcpSocket};

use crate::{
    Caller, Config, Error, Result, Runtime,
    cli::{Global, logging},
    http::{Server, make_token},
    mcp::ToolSet,
    platform::{net, own, signals::termination},
    setup::reload::Applied,
};

/// Below the 30 s after which Kubernetes kills a pod.
const DRAIN_MS: u64 = 25_000;
/// Connections that may wait to be accepted, as when every client reconnects at once.
const BACKLOG: u32 = 1024;

pub(super) struct Options {
    pub address: String,
    pub no_auth: bool,
    pub tools: Vec<ToolSet>,
    pub global: Global,
}

/// The other commands have one caller and one thread. A server for a team uses every core.
pub(super) async fn run(options: Options, config: Config) -> Result<ExitCode> {
    let serving = tokio::task::spawn_blocking(move || {
        let threads = tokio::runtime::Runtime::new().map_err(crate::cli::cannot_start)?;
        let result = threads.block_on(serve(options, config));
        threads.shutdown_background();
        result
    });
    serving.await.map_err(|error| Error::internal(error.to_string()))?
}

async fn serve(Options { address, no_auth, tools, global }: Options, config: Config) -> Result<ExitCode> {
    let signal = termination();
    let address = resolve(&address).await?;
    if no_auth && !address.ip().is_loopback() {
        return Err(Error::config(format!(
            "--no-auth would let anybody who reaches {address} run agents; use 127.0.0.1, or a token"
        )));
    }
    let unusable = |error| Error::config(format!("cannot listen on {address}: {error}; give --http another address"));
    let listener = listen(address).map_err(unusable)?;
    let address = listener.local_addr().map_err(unusable)?;

    let files = config.http.max_connections() as u64 + 1024;
    if !own::allow_open_files(files) {
        tracing::warn!("fewer than {files} files may be open; raise `ulimit -n`, or lower http.maxConnections");
    }

    let given = std::env::var_os("CALLBOARD_TOKEN").filter(|token| !token.is_empty());
    let made =
        (!no_auth && given.is_none() && config.http.tokens.is_empty() && config.http.oauth.is_none()).then(make_token);
    let runtime = config.builder().await?.concern(logging::dropped).start().await?;
    let mut server = Server::from_config(runtime.clone(), &config).tools(tools);
    if let Some(path) = config.path.clone() {
        server = server.reloading(Applied::of(&config)?, move || global.reread(path.clone()));
    }
    if no_auth {
        server = server.without_auth();
    } else if let Some(token) = given.map(|token| token.to_string_lossy().into_owned()).or(made.clone()) {
        server = server.token(token, Caller::default());
    }
    let acceptor = match server.prepare() {
        Ok(acceptor) => acceptor,
        Err(error) => {
            runtime.shutdown(Duration::ZERO).await;
            return Err(error);
        }
    };

    say(format_args!("listening on http://{address} (MCP at /mcp)"));
    if let Some(token) = made {
        let host = if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address };
        say(format_args!("token {token} (set CALLBOARD_TOKEN to keep one across restarts)"));
        say(format_args!("dashboard http://{host}/#token={token}"));
    }
    let grace = Duration::from_millis(config.http.drain_ms.unwrap_or(DRAIN_MS));
    acceptor.serve(listener, drain(&runtime, signal, grace)).await;
    Ok(ExitCode::SUCCESS)
}

/// The server keeps answering meanwhile, so callers can still wait for, permit and cancel their turns.
async fn drain(runtime: &Runtime, signal: impl Future<Output = bool>, grace: Duration) {
    signal.await;
    let again = termination();
    say(format_args!("stopping; running turns have {grace:?}, or until the next signal"));
    let hurry = async {
        again.await;
        runtime.shutdown(Duration::ZERO).await;
    };
    futures::future::select(std::pin::pin!(runtime.shutdown(grace)), std::pin::pin!(hurry)).await;
}

fn say(line: std::fmt::Arguments<'_>) {
    logging::send(format!("callboard: {line}\n").as_bytes());
}

async fn resolve(address: &str) -> Result<SocketAddr> {
    if let Ok(port) = address.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = tokio::net::lookup_host(address).await.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        Error::invalid(format!("--http: {address:?} is not an address such as 127.0.0.1:8080, or a port"))
    })
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(net::REUSE_ADDRESS)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
