//! Errors as responses: the object that a failed tool call gives, under a status code.

use axum::{
    Json,
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};

use crate::{Error, ErrorKind, api};

/// A request that failed.
pub(super) struct Refusal {
    pub error: Error,
    /// The body carries `success: false`.
    pub reports_success: bool,
}

/// The reason of a refusal, left in its response for the metrics.
#[derive(Clone)]
pub(super) struct Reason(pub String);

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
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer realm=\"callboard\"")),
            _ => None,
        };
        response.headers_mut().extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(Reason(self.error.reason().to_owned()));
        response
    }
}

fn status(error: &Error) -> StatusCode {
    match (error.reason(), error.kind()) {
        ("invalid_arguments" | "unknown_provider", _) => StatusCode::BAD_REQUEST,
        ("bad_token", _) => StatusCode::UNAUTHORIZED,
        ("admin_only" | "host_not_allowed" | "origin_not_allowed" | "not_allowed", _) => StatusCode::FORBIDDEN,
        (reason, _) if reason.ends_with("_not_found") => StatusCode::NOT_FOUND,
        ("method_not_allowed", _) => StatusCode::METHOD_NOT_ALLOWED,
        ("slow_request", _) => StatusCode::REQUEST_TIMEOUT,
        ("session_closed" | "session_busy", _) => StatusCode::CONFLICT,
        ("too_large", _) => StatusCode::PAYLOAD_TOO_LARGE,
        ("missing_capabilities", _) => StatusCode::UNPROCESSABLE_ENTITY,
        ("overloaded" | "rate_limited", _) => StatusCode::TOO_MANY_REQUESTS,
        ("shutting_down" | "unavailable" | "circuit_open", _) => StatusCode::SERVICE_UNAVAILABLE,
        (reason, ErrorKind::Transport) if reason.starts_with("store_") => StatusCode::SERVICE_UNAVAILABLE,
        (_, ErrorKind::Timeout) => StatusCode::GATEWAY_TIMEOUT,
        (_, ErrorKind::Config | ErrorKind::Internal) => StatusCode::INTERNAL_SERVER_ERROR,
        // A provider's rejected key is not the caller's 401, and its unknown model is not the caller's 404.
        _ => StatusCode::BAD_GATEWAY,
    }
}

pub(super) async fn no_route() -> Refusal {
    let message = "there is no such route; MCP is at /mcp, and /api/openapi.json lists the web API";
    Error::new(ErrorKind::Protocol, "route_not_found", message).into()
}

pub(super) async fn no_method(method: Method) -> Refusal {
    let message = format!("this route does not take {method}; the Allow header lists what it takes");
    Error::new(ErrorKind::Protocol, "method_not_allowed", message).into()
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
