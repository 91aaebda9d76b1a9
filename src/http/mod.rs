//! Callboard over HTTP: MCP at `/mcp`, the web API under `/api`, `/metrics`, `/healthz` and the dashboard at `/`.
//!
//! A [`Server`] either listens by itself, or gives a router to nest in an axum service:
//!
//! ```
//! use axum::{Extension, Router};
//! use callboard::{Caller, Runtime, http::Server};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> callboard::Result<()> {
//! let runtime = Runtime::builder().start().await?;
//! // A real host puts the `Caller` in from its authentication middleware.
//! let agents = Server::new(runtime).router()?.layer(Extension(Caller::named("ada")));
//! let app: Router = Router::new().nest_service("/agents", agents);
//! # Ok(())
//! # }
//! ```

mod api;
mod dashboard;
mod events;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz {
    pub(crate) use super::{guard::fuzz::site, views::fuzz::page};
}
mod guard;
mod holders;
mod listener;
mod mcp;
mod metrics;
mod openapi;
mod refusal;
mod reload;
mod sign_on;
mod upkeep;
mod views;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::StatusCode,
    middleware::from_fn_with_state,
    routing::{any, get, post},
};
use secrecy::SecretString;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    Caller, Config, Result, Runtime,
    api::{ToolSet, max_request_bytes},
    config::http::HttpConfig,
};
use guard::Guard;
use metrics::Metrics;
pub use refusal::Refusal;

/// Describes the HTTP front of a [`Runtime`].
///
/// It is shut until told otherwise. A request gets in with a [token](Server::token), or with a [`Caller`] that the
/// host's middleware has put in its extensions. Every caller counts as [remote](Caller::remote).
#[must_use]
pub struct Server {
    runtime: Runtime,
    settings: HttpConfig,
    tokens: Vec<(SecretString, Caller)>,
    open: bool,
    tools: Vec<ToolSet>,
    reloader: Option<reload::Reloader>,
    /// It serves only the user who started it, whose callers are therefore not remote.
    pub(crate) is_personal: bool,
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("runtime", &self.runtime).finish_non_exhaustive()
    }
}

/// What every route shares.
struct App {
    runtime: Runtime,
    guard: Guard,
    metrics: Metrics,
    streams: events::Streams,
    mcp: Arc<mcp::Endpoint>,
    reloader: Option<reload::Reloader>,
    is_personal: bool,
}

impl Server {
    /// A server with the core tools and the default limits, which answers to `localhost` and to IP addresses.
    pub fn new(runtime: Runtime) -> Self {
        Self {
            runtime,
            settings: HttpConfig::default(),
            tokens: Vec::new(),
            open: false,
            tools: vec![ToolSet::Core],
            reloader: None,
            is_personal: false,
        }
    }

    /// A server as the `http` section of `config` describes it.
    pub fn from_config(runtime: Runtime, config: &Config) -> Self {
        Self { settings: config.http.clone(), ..Self::new(runtime) }
    }

    /// Lets in requests that have this bearer token, as `caller`.
    pub fn token(mut self, token: impl Into<String>, caller: Caller) -> Self {
        self.tokens.push((token.into().into(), caller));
        self
    }

    /// Lets in everybody who can reach the server, with sight of every session. Workers run commands, so use it only
    /// on a loopback address or behind a door of your own.
    pub fn without_auth(self) -> Self {
        Self { open: true, ..self }
    }

    /// Answers also to this name in the `Host` header, on any port. `*` allows every name.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.settings.allowed_hosts.push(name.into());
        self
    }

    /// Accepts this `Origin`, such as `https://example.com`, besides the request's own host.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.settings.allowed_origins.push(origin.into());
        self
    }

    /// Chooses the tools that MCP offers. The web API has these and the core ones.
    pub fn tools(self, sets: impl IntoIterator<Item = ToolSet>) -> Self {
        Self { tools: sets.into_iter().collect(), ..self }
    }

    /// Lets an admin have the config that was `applied` replaced by what `read` gives.
    pub(crate) fn reloading(
        self,
        applied: crate::setup::reload::Applied,
        read: impl Fn() -> Result<Config> + Send + Sync + 'static,
    ) -> Self {
        Self { reloader: Some(reload::Reloader { read: Box::new(read), applied: applied.into() }), ..self }
    }

    /// The routes, to nest in an axum service under any path. Limits on connections are then the host's to set.
    ///
    /// Event streams end when the runtime shuts down.
    pub fn router(self) -> Result<Router> {
        self.routes(CancellationToken::new())
    }

    /// Serves on `listener` until `stop` resolves, and then gives requests in flight a few seconds. The runtime goes
    /// on: to drain it first, await [`Runtime::shutdown`] inside `stop`.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> Result<()> {
        self.prepare()?.serve(listener, stop).await;
        Ok(())
    }

    /// Checks the settings, so that the command line can announce a server that will really serve.
    pub(crate) fn prepare(self) -> Result<listener::Acceptor> {
        let (max_connections, timeout) = (self.settings.max_connections(), self.settings.client_timeout());
        let closing = CancellationToken::new();
        Ok(listener::Acceptor { router: self.routes(closing.clone())?, max_connections, timeout, closing })
    }

    fn routes(self, closing: CancellationToken) -> Result<Router> {
        let Self { runtime, settings, tokens, open, tools, reloader, is_personal } = self;
        let max_body = settings.max_body_bytes.map_or_else(|| max_request_bytes(runtime.limits()), usize::from);
        let guard = Guard::new(&settings, tokens, open, max_body)?;
        runtime.expect_callers(guard.door.get().holders.callers());
        let app = Arc::new(App {
            guard,
            metrics: Metrics::observe(&runtime),
            streams: events::Streams::new(settings.max_event_streams(), closing.clone()),
            mcp: Arc::new(mcp::Endpoint::new(crate::mcp::Server::new(runtime.clone(), &tools), closing)),
            reloader,
            runtime: runtime.clone(),
            is_personal,
        });
        let private = api::routes(&runtime, tools)
            .route("/mcp", any(|State::<Arc<App>>(app), request| app.mcp.clone().handle(app, request)))
            .route(reload::PATH, post(reload::reload))
            .route("/metrics", get(metrics::show))
            .route_layer(from_fn_with_state(app.clone(), holders::authenticate));
        Ok(private
            .merge(dashboard::routes())
            .route("/healthz", get(alive))
            .route(sign_on::METADATA, get(sign_on::metadata))
            .route(&format!("{}/{{*resource}}", sign_on::METADATA), get(sign_on::metadata))
            .fallback(refusal::no_route)
            .method_not_allowed_fallback(refusal::no_method)
            .layer(from_fn_with_state(app.clone(), guard::screen))
            .with_state(app))
    }
}

/// A token of 122 random bits, from a cryptographic generator.
pub(crate) fn make_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Tells a load balancer whether to send work here.
async fn alive(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    match app.runtime.health().await {
        Ok(health) if health.healthy => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n"),
    }
}
