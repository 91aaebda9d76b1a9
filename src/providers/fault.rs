//! What can go wrong in a call, and the typed error that each thing becomes.

use std::time::Duration;

use callboard_actors::{Error, Reason};
use serde_json::Value;

use crate::wire::Secrets;

/// How much of a service's own words an error repeats.
const MAX_QUOTE_CHARS: usize = 600;

pub(super) const NOT_FOUND_REMEDY: &str = "; check the model's name and the provider's baseUrl";

const NO_QUOTA: [&str; 8] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "usage_limit_exceeded",
    "billing_error",
    "credit balance is too low",
    "api usage limits",
    "perday",
];

const TOO_LONG: [&str; 9] = [
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
];

/// A failed call, still in the service's own words, which may hold a secret.
#[derive(Debug)]
pub(super) enum Fault {
    /// The service said no.
    Refused(Box<Refusal>),
    /// The answer is not in the format.
    Malformed(String),
    /// The answer stops before its end.
    Cut(String),
    /// A failure that is already put into words.
    Worded(Error),
}

/// An error reply, or an error in mid-stream.
#[derive(Debug, Default)]
pub(super) struct Refusal {
    pub status: u16,
    pub message: String,
    /// The parameter at fault, where the service names one.
    pub param: Option<String>,
    /// The error's type, code and details, in lower case.
    labels: String,
    pub retry_after: Option<Duration>,
    /// The service's own verdict, from `x-should-retry`.
    pub should_retry: Option<bool>,
    pub request_id: Option<String>,
    /// The body was a web page, so the speaker is probably not the service.
    page: bool,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Worded(error)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(format!("JSON that does not fit the format ({error})"))
    }
}

impl Fault {
    /// An error that came inside a successful response.
    pub(super) fn in_stream(error: &Value) -> Self {
        let mut refusal = Refusal::from_json(error);
        let labelled = |words: &[&str]| words.iter().any(|word| refusal.labels.contains(word));
        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        refusal.status = match code.filter(|code| (400..600).contains(code)) {
            Some(code) => code,
            None if labelled(&["rate_limit"]) => 429,
            None if labelled(&["authentication"]) => 401,
            None if labelled(&["server", "api_error", "overloaded", "timeout", "internal", "unavailable"]) => 500,
            None if refusal.labels.is_empty() => 500,
            None => 400,
        };
        Self::Refused(Box::new(refusal))
    }

    /// A body that has nothing of the format.
    pub(super) fn foreign(body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        Self::Malformed(page(&text).unwrap_or_else(|| format!("something that is not in its format: {text}")))
    }

    /// The error to report for provider `id`.
    pub(super) fn into_error(self, id: &str, key_hint: &str, secrets: &Secrets) -> Error {
        let quote = |text: &str| secrets.quote(text, MAX_QUOTE_CHARS);
        let refusal = match self {
            Self::Worded(error) => return error,
            Self::Refused(refusal) => refusal,
            Self::Cut(cause) => {
                let message = format!("the answer of provider {id:?} was cut off ({}); try again", quote(&cause));
                return Reason::StreamCut.error(message);
            }
            Self::Malformed(what) => {
                let what = quote(&what);
                let message =
                    format!("provider {id:?} answered with {what}; check its baseUrl, its type and any proxy");
                return Reason::BadResponse.error(message);
            }
        };
        let (reason, retryable) = refusal.class();
        let remedy = match reason {
            Reason::RejectedKey => format!("; check {key_hint}"),
            Reason::QuotaExhausted => "; add credit or raise the limit there, or use another provider".into(),
            Reason::RateLimited => "; try again later".into(),
            Reason::NotFound => NOT_FOUND_REMEDY.into(),
            Reason::ContextOverflow => "; send less, or use a model with a larger context".into(),
            _ if refusal.page => "; check the provider's baseUrl and any proxy".into(),
            _ => String::new(),
        };
        let request = refusal.request_id.as_deref().map(|id| format!(", request {}", quote(id))).unwrap_or_default();
        let (status, said) = (refusal.status, quote(&refusal.message));
        let message =
            format!("provider {id:?} failed (HTTP {status}{request}): {}{remedy}", said.trim_end_matches('.'));
        reason.error(message).retryable(retryable)
    }
}

impl Refusal {
    /// Reads the body of an error reply.
    pub(super) fn from_body(status: u16, body: &[u8]) -> Self {
        let refusal = match serde_json::from_slice::<Value>(body) {
            Ok(json) => {
                let json = json.get(0).unwrap_or(&json);
                Self::from_json(json.get("error").filter(|e| e.is_object() || e.is_string()).unwrap_or(json))
            }
            Err(_) => {
                let text = String::from_utf8_lossy(body);
                let page = page(&text);
                Self { page: page.is_some(), message: page.unwrap_or_else(|| text.trim().into()), ..Self::default() }
            }
        };
        let message = if refusal.message.is_empty() { "it gave no reason".into() } else { refusal.message };
        Self { status, message, ..refusal }
    }

    fn from_json(error: &Value) -> Self {
        let said = [&error["message"], &error["detail"], error].into_iter().find(|said| !said.is_null());
        let labels = ["type", "code", "status", "details"].map(|key| &error[key]);
        let labels = labels.iter().filter(|label| !label.is_null() && **label != "error").map(ToString::to_string);
        let mut details = error["details"].as_array().into_iter().flatten();
        let delay = details.find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok());
        Self {
            message: said.map(words).unwrap_or_default(),
            param: error["param"].as_str().filter(|param| !param.is_empty()).map(str::to_owned),
            labels: labels.collect::<String>().to_lowercase(),
            retry_after: delay.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            ..Self::default()
        }
    }

    /// The error's reason, and whether trying again can help.
    pub(super) fn class(&self) -> (Reason, bool) {
        let all = format!("{} {}", self.labels, self.message.to_lowercase());
        let says = |words: &[&str]| words.iter().any(|word| all.contains(word));
        let retry = |by_status| self.should_retry.unwrap_or(by_status);
        let no_allowance = all.split("limit: 0").skip(1).any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
        match self.status {
            401 | 403 if !self.page => (Reason::RejectedKey, false),
            400 if says(&["api_key_invalid"]) => (Reason::RejectedKey, false),
            402 => (Reason::QuotaExhausted, false),
            400 | 429 if says(&NO_QUOTA) => (Reason::QuotaExhausted, false),
            429 if no_allowance => (Reason::QuotaExhausted, false),
            429 => (Reason::RateLimited, retry(true)),
            413 => (Reason::ContextOverflow, false),
            400 | 422 | 500 if says(&TOO_LONG) => (Reason::ContextOverflow, false),
            404 => (Reason::NotFound, false),
            408 => (Reason::ProviderTimeout, retry(true)),
            500.. => (Reason::ProviderError, retry(true)),
            _ => (Reason::RequestRefused, retry(false)),
        }
    }
}

/// A message as text. A validation report keeps its places and causes, and loses the copy of our request.
fn words(said: &Value) -> String {
    match said {
        Value::String(text) => text.clone(),
        Value::Array(reports) => reports.iter().map(words).collect::<Vec<_>>().join("; "),
        _ if said["detail"].is_array() => words(&said["detail"]),
        _ if said["msg"].is_string() => format!("{} at {}", words(&said["msg"]), said["loc"]),
        _ => said.to_string(),
    }
}

/// Describes `text` if it is a web page.
fn page(text: &str) -> Option<String> {
    let title = text.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    let title = title.map(|(title, _)| format!(" titled \"{}\"", title.trim())).unwrap_or_default();
    text.trim_start().starts_with('<').then(|| format!("an HTML page{title}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_refusal_has_its_reason() {
        let gemini = |message: &str, detail: Value| json!({"error": {"message": message, "details": [detail]}});
        let cases = [
            (400, gemini("bad", json!({"reason": "API_KEY_INVALID"})), "rejected_key", false),
            (429, gemini("wait", json!({"violations": [{"quotaId": "RequestsPerDay"}]})), "quota_exhausted", false),
            (429, gemini("limit: 0, model: m", json!({})), "quota_exhausted", false),
            (429, gemini("limit: 15", json!({"violations": [{"quotaId": "PerMinute"}]})), "rate_limited", true),
            (429, json!({"error": {"type": "insufficient_quota", "message": "m"}}), "quota_exhausted", false),
            (
                429,
                json!({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}),
                "quota_exhausted",
                false,
            ),
            (400, json!({"error": {"message": "prompt is too long: 9 tokens > 8"}}), "context_overflow", false),
            (400, json!({"error": "the input length exceeds the context length"}), "context_overflow", false),
            (529, json!({"error": {"type": "overloaded_error"}}), "provider_error", true),
            (400, json!({"message": "no"}), "request_refused", false),
        ];
        for (status, body, reason, retryable) in cases {
            let (found, again) = Refusal::from_body(status, body.to_string().as_bytes()).class();
            assert_eq!((found.as_str(), again), (reason, retryable), "{body}");
        }
    }

    #[test]
    fn the_wait_in_a_gemini_body_is_read() {
        let refusal = Refusal::from_body(429, br#"[{"error": {"details": [{}, {"retryDelay": "1.5s"}]}}]"#);
        assert_eq!(refusal.retry_after, Some(Duration::from_millis(1500)));
    }
}
