//! Errors as responses: the object that a failed tool call gives, under a status code.

use axum::{
    Json,
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};

use crate::{Error, ErrorKind, Reason, api};

/// An [`Error`] as a response, with the status, the headers and the JSON body that the web API gives it.
///
/// ```
/// use axum::Extension;
/// use callboard::{Runtime, http::Refusal};
///
/// async fn echo(Extension(runtime): Extension<Runtime>, prompt: String) -> Result<String, Refusal> {
///     Ok(runtime.delegate("echo", prompt).await?.text)
/// }
/// # let _: axum::routing::MethodRouter = axum::routing::post(echo);
/// ```
#[derive(Debug)]
pub struct Refusal {
    pub(super) error: Error,
    /// The body carries `success: false`.
    pub(super) reports_success: bool,
}

impl Refusal {
    /// The status code, for a host that writes a body of its own.
    pub fn status(&self) -> StatusCode {
        status(&self.error)
    }
}

/// The reason of a refusal, left in its response for the metrics.
#[derive(Clone)]
pub(super) struct Refused(pub String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, reports_success: false }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = status(&self.error);
        let mut response = (status, Json(api::failure(&self.error, self.reports_success))).into_response();
        let hint = match status {
            _ if self.error.is(Reason::QuotaExceeded) && !self.error.is_retryable() => None,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer realm=\"callboard\"")),
            _ => None,
        };
        response.headers_mut().extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(Refused(self.error.reason().to_owned()));
        response
    }
}

fn status(error: &Error) -> StatusCode {
    match (Reason::of(error), error.kind()) {
        (Some(Reason::InvalidArguments | Reason::UnknownProvider), _) => StatusCode::BAD_REQUEST,
        (Some(Reason::BadToken), _) => StatusCode::UNAUTHORIZED,
        (Some(Reason::AdminOnly | Reason::HostNotAllowed | Reason::OriginNotAllowed | Reason::NotAllowed), _) => {
            StatusCode::FORBIDDEN
        }
        _ if error.is_absence() => StatusCode::NOT_FOUND,
        (Some(Reason::MethodNotAllowed), _) => StatusCode::METHOD_NOT_ALLOWED,
        (Some(Reason::SlowRequest), _) => StatusCode::REQUEST_TIMEOUT,
        (Some(Reason::SessionClosed | Reason::SessionBusy | Reason::Conflict), _) => StatusCode::CONFLICT,
        (Some(Reason::TooLarge), _) => StatusCode::PAYLOAD_TOO_LARGE,
        (Some(Reason::MissingCapabilities), _) => StatusCode::UNPROCESSABLE_ENTITY,
        (Some(Reason::Overloaded | Reason::RateLimited | Reason::QuotaExceeded), _) => StatusCode::TOO_MANY_REQUESTS,
        (Some(Reason::ShuttingDown | Reason::Unavailable | Reason::CircuitOpen), _) => StatusCode::SERVICE_UNAVAILABLE,
        (Some(Reason::StoreFailed), _) => StatusCode::SERVICE_UNAVAILABLE,
        (_, ErrorKind::Timeout) => StatusCode::GATEWAY_TIMEOUT,
        (_, ErrorKind::Config | ErrorKind::Internal) => StatusCode::INTERNAL_SERVER_ERROR,
        // A provider's rejected key is not the caller's 401, and its unknown model is not the caller's 404.
        _ => StatusCode::BAD_GATEWAY,
    }
}

pub(super) async fn no_route() -> Refusal {
    let message = "there is no such route; MCP is at /mcp, and /api/openapi.json lists the web API";
    Reason::RouteNotFound.error(message).into()
}

pub(super) async fn no_method(method: Method) -> Refusal {
    let message = format!("this route does not take {method}; the Allow header lists what it takes");
    Reason::MethodNotAllowed.error(message).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backends_fault_is_never_blamed_on_the_caller() {
        for (kind, reason, code) in [
            (ErrorKind::Auth, "rejected_key", 502),
            (ErrorKind::Auth, "unauthorized", 502),
            (ErrorKind::Upstream, "not_found", 502),
            (ErrorKind::Protocol, "bad_response", 502),
            (ErrorKind::Transport, "worker_crashed", 502),
            (ErrorKind::Transport, "store_failed", 503),
            (ErrorKind::Timeout, "provider_timeout", 504),
            (ErrorKind::Config, "missing_key", 500),
        ] {
            assert_eq!(status(&Error::new(kind, reason, "")), code, "{reason}");
        }
    }
}
