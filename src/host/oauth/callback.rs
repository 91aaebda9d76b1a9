//! The address on this machine that the browser comes back to.

use std::{io, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use reqwest::Url;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::wire::http::is_loopback;

const MAX_HEAD_BYTES: u64 = 64 << 10;
/// Browsers open connections ahead of need, and leave them silent.
const MAX_CONNECTIONS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Callback {
    listener: TcpListener,
    /// As it was registered, to the letter.
    pub address: String,
}

impl Callback {
    /// Listens at the `configured` address, or else on a free port.
    pub async fn listen(configured: Option<&str>) -> Result<Self, String> {
        let Some(address) = configured else {
            let listener = TcpListener::bind("127.0.0.1:0").await;
            let bound = listener.and_then(|listener| Ok((listener.local_addr()?, listener)));
            let (at, listener) = bound.map_err(|error| format!("no port is free for the browser's answer: {error}"))?;
            return Ok(Self { listener, address: format!("http://{at}/callback") });
        };
        let url = Url::parse(address).ok().filter(|url| url.scheme() == "http");
        let host = url.as_ref().and_then(Url::host_str).map(|host| host.trim_matches(['[', ']']));
        let (Some(host), Some(port)) = (host.filter(|host| is_loopback(host)), url.as_ref().and_then(Url::port)) else {
            return Err("oauth.redirectUri must be like http://localhost:PORT/callback".to_owned());
        };
        let listener = TcpListener::bind((host, port)).await;
        let listener = listener.map_err(|error| format!("port {port} of oauth.redirectUri cannot be used: {error}"))?;
        Ok(Self { listener, address: address.to_owned() })
    }

    /// The address of the first request that has our `state`. Any page can send a browser here with another.
    pub async fn wait(&self, state: &str) -> io::Result<String> {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if open.len() < MAX_CONNECTIONS => {
                    open.push(timeout(PATIENCE, self.answer(accepted?.0, state)));
                }
                Some(answered) = open.next() => if let Ok(Some(address)) = answered {
                    return Ok(address);
                },
            }
        }
    }

    async fn answer(&self, mut stream: TcpStream, state: &str) -> Option<String> {
        let mut head = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).lines();
        let request = head.next_line().await.ok()??;
        // Closing with the rest unread would reset the connection before the browser has the page.
        while head.next_line().await.ok()?.is_some_and(|line| !line.is_empty()) {}
        let url = Url::parse(&self.address).ok()?.join(request.split(' ').nth(1)?).ok()?;
        let is_ours = parameter(&url, "state").is_some_and(|given| given == state);
        let (status, page) = match is_ours {
            true => ("200 OK", "Callboard has the answer. Close this tab, and go back to the terminal."),
            false => ("404 Not Found", "This is not the login that Callboard waits for."),
        };
        let headers = format!("content-type: text/plain\r\ncontent-length: {}\r\nconnection: close", page.len());
        let _ = stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{page}").as_bytes()).await;
        is_ours.then(|| url.into())
    }
}

pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
