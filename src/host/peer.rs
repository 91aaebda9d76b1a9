//! The server at the other end of a connection, and its failures in words that hold no secret.

use std::{sync::Arc, time::Duration};

use rmcp::{ErrorData, service::ClientInitializeError, transport::DynamicTransportError};
use tokio::time::timeout;

use super::{
    line::{Ending, Trouble},
    remote::Remote,
};
use crate::{Error, Reason, process::Process};

/// A child's exit and the end of its output come in either order, and the first waits this long for the second.
const SETTLE: Duration = Duration::from_secs(1);
const MAX_WORDS_CHARS: usize = 2000;

pub(super) struct Peer {
    pub id: String,
    pub place: Place,
    pub ending: Ending,
}

pub(super) enum Place {
    Child(Arc<Process>),
    Remote(Arc<Remote>),
}

impl Peer {
    /// A sentence that starts with the server's name and goes on with `words`, which may be the server's own.
    pub fn says(&self, words: impl ToString) -> String {
        let (at, secrets) = match &self.place {
            Place::Child(process) => (String::new(), &process.secrets),
            Place::Remote(remote) => (format!(" at {}", remote.url.origin().ascii_serialization()), &remote.secrets),
        };
        format!("MCP server {:?}{at} {}", self.id, secrets.quote(&words.to_string(), MAX_WORDS_CHARS))
    }

    pub fn error(&self, trouble: &Trouble) -> Error {
        let way_in = match &self.place {
            Place::Remote(remote) => format!("; {}", remote.remedy(&self.id)),
            Place::Child(_) => String::new(),
        };
        let (reason, remedy) = match trouble {
            Trouble::Unreachable(_) => (Reason::ConnectionFailed, "; start it or correct its url"),
            Trouble::Forgotten | Trouble::Unwritable | Trouble::Cut(_) => (Reason::Interrupted, ""),
            Trouble::Status(401 | 403, _) | Trouble::Locked(_) => (Reason::Unauthorized, &*way_in),
            Trouble::Status(429 | 500.., _) => (Reason::ServerError, "; try again"),
            Trouble::Status(300..=399, _) => {
                (Reason::Redirected, "; a redirect is not followed, so give its url as the final address")
            }
            Trouble::Status(..) | Trouble::Foreign(_) => (Reason::BadResponse, "; check its url"),
            Trouble::TooLarge => (Reason::TooLarge, "; ask it for less"),
        };
        let error = reason.error(self.says(trouble) + remedy);
        if reason == Reason::ServerError { error.retryable(true) } else { error }
    }

    pub fn refused(&self, what: &str, ErrorData { code, message, .. }: &ErrorData) -> Error {
        let message = self.says(format!("refused {what}: {message} (code {})", code.0));
        Reason::ServerError.error(message)
    }

    pub fn nonsense(&self, words: impl ToString) -> Error {
        Reason::BadResponse.error(self.says(words))
    }

    pub async fn handshake_failed(&self, mut error: ClientInitializeError) -> Error {
        while let ClientInitializeError::LegacyFallbackFailed { fallback, .. } = error {
            error = *fallback;
        }
        match (error, &self.place) {
            (ClientInitializeError::TransportError { error, .. }, Place::Remote(_)) => self.error(&trouble(&error)),
            (ClientInitializeError::TransportError { .. } | ClientInitializeError::ConnectionClosed(_), _) => {
                self.lost().await
            }
            (ClientInitializeError::JsonRpcError(error), _) => self.refused("the handshake", &error),
            (ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. }, _) => {
                let versions: Vec<_> = server_supported.iter().map(|version| version.as_str()).collect();
                self.nonsense(format!("speaks only these revisions of MCP: {}", versions.join(", ")))
            }
            (error, _) => self.nonsense(format!("did not follow the handshake: {error}")),
        }
    }

    /// Waits for the end of the connection, and says why it came.
    pub async fn lost(&self) -> Error {
        let exit = match &self.place {
            Place::Child(process) => tokio::select! {
                exit = process.exited() => {
                    let _ = timeout(SETTLE, self.ending.wait()).await;
                    Some(exit)
                }
                () = self.ending.wait() => timeout(SETTLE, process.exited()).await.ok(),
            },
            Place::Remote(_) => {
                self.ending.wait().await;
                None
            }
        };
        let how = match (self.ending.cause(), exit) {
            (Some(trouble @ Trouble::TooLarge), _) | (Some(trouble), None) => return self.error(trouble),
            (_, Some(exit)) => format!("exited ({exit})"),
            (None, None) => "closed its connection".to_owned(),
        };
        Reason::ServerCrashed.error(self.with_stderr(&self.says(how)))
    }

    pub fn with_stderr(&self, message: &str) -> String {
        match &self.place {
            Place::Child(process) => process.with_stderr(message),
            Place::Remote(_) => message.to_owned(),
        }
    }

    /// Ends the child, if there is one, and waits until it is gone.
    pub async fn stop(&self) {
        self.ending.declare(Trouble::Unwritable);
        if let Place::Child(process) = &self.place {
            process.stop().await;
        }
    }
}

pub(super) fn trouble(error: &DynamicTransportError) -> Trouble {
    error.error.downcast_ref::<Trouble>().cloned().unwrap_or_else(|| Trouble::Cut(error.error.to_string()))
}
