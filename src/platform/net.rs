//! Sockets.

/// On Unix, `SO_REUSEADDR` lets a restarted server have its port back. On Windows it would let another take it.
#[cfg(all(feature = "cli", feature = "http"))]
pub(crate) const REUSE_ADDRESS: bool = cfg!(unix);

/// Has the system take at most about `bytes` that it cannot send yet. Linux would otherwise keep megabytes for a peer
/// that does not read. Unlike a small send buffer, this does not slow a distant peer.
#[cfg(feature = "http")]
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn limit_unsent(socket: &tokio::net::TcpStream, bytes: u32) {
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(socket).set_tcp_notsent_lowat(bytes);
}

/// The name of a PostgreSQL host, which on Unix may be the folder of a socket.
#[cfg(feature = "postgres")]
pub(crate) fn postgres_host_name(host: &tokio_postgres::config::Host) -> String {
    use tokio_postgres::config::Host;

    match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    }
}
