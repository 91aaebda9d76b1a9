//! Who is calling: the holders of tokens, and how their standing ends.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{Method, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    App,
    refusal::Refusal,
    sign_on::{Denial, SignOn},
};
use crate::{Caller, Error, Reason, Result, config::http::HttpConfig, wire::http::header};

/// All who may get in. A reload makes new ones, which share what has not changed.
#[derive(Default)]
pub(super) struct Holders {
    tokens: Vec<Arc<Holder>>,
    pub sign_on: Option<Arc<SignOn>>,
}

struct Holder {
    token: SecretString,
    caller: Caller,
    /// Its name in the config, unless the host gave it.
    entry: Option<String>,
    standing: Standing,
}

/// Ends the streams that were opened under it when it is dropped.
pub(super) struct Standing(DropGuard);

impl Default for Standing {
    fn default() -> Self {
        Self(CancellationToken::new().drop_guard())
    }
}

/// A caller that has been let in.
pub(super) struct Pass {
    caller: Caller,
    revoked: CancellationToken,
    lasts: Option<Duration>,
}

impl Standing {
    pub fn pass(&self, caller: Caller, lasts: Option<Duration>) -> Pass {
        Pass { caller, revoked: self.0.token().clone(), lasts }
    }
}

impl Holders {
    /// Only those whose tokens the host has `given`.
    pub fn given(given: Vec<(SecretString, Caller)>) -> Result<Self> {
        let mut holders = Self::default();
        for (token, caller) in given {
            let token = holders.checked("the server's token", &token)?;
            holders.tokens.push(Arc::new(Holder { token, caller, entry: None, standing: Standing::default() }));
        }
        Ok(holders)
    }

    /// Those that were given, and those of `settings`.
    pub fn changed_to(&self, settings: &HttpConfig) -> Result<Self> {
        settings.unset.clone().map_or(Ok(()), Err)?;
        let given = self.tokens.iter().filter(|holder| holder.entry.is_none()).cloned().collect();
        let mut next = Self { tokens: given, sign_on: None };
        for (name, config) in &settings.tokens {
            let place = format!("http.tokens.{name}");
            let (token, entry) = (next.checked(&place, &config.token)?, Some(name.clone()));
            let caller = config.caller(name, &settings.folder);
            let caller = caller.map_err(|error| error.map_message(|cause| format!("{place}.{cause}")))?;
            let same = self
                .tokens
                .iter()
                .find(|old| old.caller == caller && old.token.expose_secret() == token.expose_secret());
            let new = || Arc::new(Holder { token, caller, entry, standing: Standing::default() });
            next.tokens.push(same.cloned().unwrap_or_else(new));
        }
        if let Some(config) = &settings.oauth {
            let new = SignOn::new(config, &settings.folder)?;
            next.sign_on =
                Some(self.sign_on.clone().filter(|old| old.config == new.config).unwrap_or_else(|| new.into()));
        }
        Ok(next)
    }

    fn checked(&self, place: &str, token: &SecretString) -> Result<SecretString> {
        // One that was read from a file often ends in a line break.
        let token = token.expose_secret().trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::config(format!("{place} must be printable ASCII with no spaces, and not empty")));
        }
        if self.tokens.iter().any(|other| other.token.expose_secret() == token) {
            return Err(Error::config(format!("{place} is the same as another token; give each holder its own")));
        }
        Ok(token.into())
    }

    /// Those who have a token.
    pub fn callers(&self) -> impl Iterator<Item = &Caller> {
        self.tokens.iter().map(|holder| &holder.caller)
    }

    fn pass(&self, sent: &str) -> Option<Pass> {
        let holder = self.tokens.iter().fold(None, |found, holder| {
            if holder.token.expose_secret().as_bytes().ct_eq(sent.as_bytes()).into() { Some(holder) } else { found }
        });
        holder.map(|holder| holder.standing.pass(holder.caller.clone(), None))
    }

    fn has_name(&self, name: &str) -> bool {
        self.tokens.iter().any(|holder| holder.entry.as_deref() == Some(name))
    }
}

/// Finds out who is calling, and leaves the [`Caller`] in the request.
pub(super) async fn authenticate(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let pass = match identify(&app, &parts).await {
        Ok(pass) => pass,
        Err(refusal) => return *refusal,
    };
    let caller = if app.is_personal { pass.caller } else { pass.caller.remote() };
    let caller = header(&parts.headers, "traceparent").into_iter().fold(caller, Caller::traced);
    parts.extensions.insert(caller);
    let only_reads = parts.method == Method::GET;
    // A call that was let in gets its answer, however short its token's life.
    let (revoked, lasts) = (pass.revoked, pass.lasts.filter(|_| only_reads));
    let mut ended = async move {
        let _ = tokio::time::timeout(lasts.unwrap_or(Duration::MAX), revoked.cancelled()).await;
        // The holders go with the app, which must not read as a revocation.
        drop(app);
    }
    .boxed();
    let response = tokio::select! {
        biased;
        response = next.run(Request::from_parts(parts, body)) => response,
        () = &mut ended, if only_reads => {
            return Refusal::from(Reason::BadToken.error("the token was revoked, or has expired")).into_response();
        }
    };
    match header(response.headers(), header::CONTENT_TYPE.as_str()) {
        Some(kind) if kind.starts_with("text/event-stream") => response.map(|body| cut_off(body, ended, only_reads)),
        _ => response,
    }
}

async fn identify(app: &App, parts: &http::request::Parts) -> Result<Pass, Box<Response>> {
    let lasting = |caller: &Caller| Pass { caller: caller.clone(), revoked: CancellationToken::new(), lasts: None };
    let sent = header(&parts.headers, "authorization").and_then(|value| value.split_once(' '));
    let sent = sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let by_token = || app.guard.door.get().holders.pass(sent?);
    if let Some(pass) = parts.extensions.get::<Caller>().map(lasting).or_else(by_token) {
        return Ok(pass);
    }
    if app.guard.open {
        return Ok(lasting(app.runtime.caller()));
    }
    let Some(sign_on) = app.guard.door.get().holders.sign_on.clone() else {
        let message = "the token is missing or wrong; send the header \"Authorization: Bearer TOKEN\"";
        return Err(Refusal::from(Reason::BadToken.error(message)).into_response().into());
    };
    let checking = async {
        // Sessions belong to a name, and a user may be able to choose theirs at the issuer.
        sign_on.admit(sent.ok_or(Denial::NoToken)?, |name| app.guard.door.get().holders.has_name(name)).await
    };
    checking.await.map_err(|denial| sign_on.refuse(denial, parts).into())
}

fn cut_off(body: Body, ended: BoxFuture<'static, ()>, only_reads: bool) -> Body {
    Body::from_stream(stream::unfold((body.into_data_stream(), ended), move |(mut chunks, mut ended)| async move {
        tokio::select! {
            biased;
            () = &mut ended => {
                // Dropping the answer to an MCP call would cancel its turn, which was accepted and goes on.
                if !only_reads {
                    tokio::spawn(chunks.count());
                }
                None
            }
            chunk = chunks.next() => Some((chunk?, (chunks, ended))),
        }
    }))
}
