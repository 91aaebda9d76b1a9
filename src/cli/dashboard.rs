//! `callboard dashboard`.

use std::{io::Write, net::Ipv4Addr, path::PathBuf, process::ExitCode, time::Duration};

use serde_json::json;
use tokio::net::TcpListener;

use super::{Global, login::open_browser, runner::Starter, terminal};
use crate::{
    Caller, Error, Result, Runtime,
    http::{Server, make_token},
    platform::{files, signals::termination},
    process::is_under_agent,
    store::state_dir,
    workers::Start,
};

/// How long a browser has to start and read the page that signs it in.
const OPENING: Duration = Duration::from_secs(60);

/// Run your jobs from a browser
#[derive(clap::Args)]
pub(super) struct Args {
    /// The port of 127.0.0.1 to listen on [default: 7437, or any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
}

/// A browser keeps a page's settings by its port, so the same one is tried first each time.
const USUAL_PORT: u16 = 7437;

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let signal = termination();
    let mut config = global.config()?;
    let listener = listen(args.port).await?;
    config.workers.values_mut().for_each(|worker| worker.start = Start::Lazy);
    let mut builder = config.builder().await?;
    // The page starts every job in the background. With a runner, that outlasts this command.
    if config.store() != "memory" {
        builder = builder.runner(Starter::new(&config));
    }
    let runtime = builder.start().await?;
    let served = serve(&runtime, listener, &args, global.json, signal).await;
    runtime.shutdown(Duration::ZERO).await;
    served.map(|()| ExitCode::SUCCESS)
}

async fn serve(runtime: &Runtime, listener: TcpListener, args: &Args, json: bool, stop: impl Future) -> Result<()> {
    let address = listener.local_addr().map_err(|error| Error::internal(error.to_string()))?;
    // Other users of this machine can reach the port too.
    let token = make_token();
    let link = format!("http://{address}/#token={token}");
    // A model that may not decide a request must not get round that by starting a dashboard.
    let caller = if is_under_agent() { Caller::default().model() } else { Caller::default() };
    // The config's `http` section is for a team, whose tokens must not open this user's own door.
    let mut server = Server::new(runtime.clone()).token(token, caller);
    server.is_personal = true;
    let acceptor = server.prepare()?;
    if json {
        terminal::json(&json!({"url": link}))?;
    } else {
        terminal::print(&link)?;
        terminal::note("Whoever has this link can run commands as you. Ctrl-C stops the dashboard.");
    }
    let doorway = (!args.no_browser && terminal::attended()).then(|| Doorway::open(&link, address.port())).flatten();
    let opening = async move {
        tokio::time::sleep(OPENING).await;
        drop(doorway);
        std::future::pending::<()>().await;
    };
    let stopping = async {
        tokio::select! {
            _ = stop => {}
            () = opening => {}
        }
    };
    acceptor.serve(listener, stopping).await;
    Ok(())
}

async fn listen(port: Option<u16>) -> Result<TcpListener> {
    let bound = match TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(USUAL_PORT))).await {
        Err(_) if port.is_none() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
        bound => bound,
    };
    bound.map_err(|error| Error::config(format!("cannot listen on 127.0.0.1: {error}; give another --port")))
}

/// A private page that leads on to the link. Every user can read a command line, so the token must not be on the
/// browser's.
struct Doorway(PathBuf);

impl Doorway {
    /// The link is on the screen too, so a failure costs nothing.
    fn open(link: &str, port: u16) -> Option<Self> {
        let folder = state_dir().ok()?;
        files::create_private_folder(&folder).ok()?;
        let doorway = Self(std::path::absolute(folder).ok()?.join(format!("dashboard-{port}.html")));
        let mut file = files::private_file().create(true).truncate(true).open(&doorway.0).ok()?;
        write!(file, "<!doctype html><meta http-equiv=\"refresh\" content=\"0; url={link}\">").ok()?;
        open_browser(reqwest::Url::from_file_path(&doorway.0).ok()?.as_str());
        Some(doorway)
    }
}

impl Drop for Doorway {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
