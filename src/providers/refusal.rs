//! A service's error, and what its words mean. Services agree on little but the status, so the words are in tables.

use std::time::Duration;

use callboard_actors::Reason;
use serde_json::Value;

const NO_QUOTA: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "spending limit",
    "usage_limit_exceeded",
    "billing_error",
    "credit balance is too low",
    "insufficient balance",
    "insufficient credits",
    "api usage limits",
    "key limit exceeded",
    "perday",
];

const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
    "maximum model length",
    "model token limit",
    "range of input length",
    "reduce the length",
];

const NO_MODEL: &[&str] = &[
    "model_not_found",
    "model_decommissioned",
    "invalid_model",
    "unknown_model",
    "not a valid model",
    "model not exist",
    "has been retired",
    "end of its life",
];

/// Statuses, words that change what they mean, and what they then mean. The first row that fits decides.
const MEANINGS: [(&[u16], &[&str], Reason); 9] = [
    (&[400], &["api_key_invalid"], Reason::RejectedKey),
    (&[400, 403, 429], NO_QUOTA, Reason::QuotaExhausted),
    // One request that is above the limit for a whole minute, which no wait cures.
    (&[429], &["request too large"], Reason::ContextOverflow),
    (&[400, 422, 500], TOO_LONG, Reason::ContextOverflow),
    (&[400, 403, 422], NO_MODEL, Reason::NotFound),
    (&[403], &[" file ", " file.", "flagged", "unsupported_country"], Reason::RequestRefused),
    (&[403], &[" model ", " model.", " model:"], Reason::NotFound),
    // The model slipped, and may well do better when asked again.
    (&[400], &["tool_use_failed", "output_parse_failed"], Reason::ProviderError),
    // llama.cpp gives what its template or model cannot take as a failure of its own.
    (&[500], &["must alternate", "input is not supported", "failed to load image"], Reason::RequestRefused),
];

/// An overflow in words that no row has: something of the first list is said to be one of the second, and nothing
/// of the third is named.
const OVERFLOW: [&[&str]; 3] = [
    &["token", "context", "prompt", "input"],
    &["exceed", "too long", "too large", "too many"],
    &["max_tokens", "completion_tokens", "output", "tools", "schema", "image", "stop", "_id", " id "],
];

/// What stands just before the limit in an overflow's message.
const BEFORE_LIMIT: [&str; 10] = [
    "context length is",
    "prompt length is",
    "context length of",
    "model length of",
    "context window of",
    "context size",
    "tokens allowed",
    "limit of",
    "limit",
    ">",
];
/// A number outside these is not the size of a context.
const CONTEXT_SIZES: std::ops::Range<u64> = 128..20_000_000;

const BEFORE_WAIT: [&str; 3] = ["try again in ", "retry after ", "retry in "];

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
    pub is_page: bool,
}

impl Refusal {
    /// Reads the body of an error reply.
    pub(super) fn from_body(status: u16, body: &[u8]) -> Self {
        let refusal = match serde_json::from_slice::<Value>(body) {
            Ok(json) => Self::relayed(error_in(&json)),
            Err(_) => {
                let text = String::from_utf8_lossy(body);
                let page = page(&text);
                Self { is_page: page.is_some(), message: page.unwrap_or_else(|| text.trim().into()), ..Self::default() }
            }
        };
        let message = if refusal.message.is_empty() { "it gave no reason".into() } else { refusal.message };
        Self { status, message, ..refusal }
    }

    /// Reads an error that came inside a successful response, and gives it the status that it would have had.
    pub(super) fn in_stream(error: &Value) -> Self {
        let refusal = Self::relayed(error);
        let labelled = |words: &[&str]| words.iter().any(|word| refusal.labels.contains(word));
        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let status = match code.filter(|code| (400..600).contains(code)) {
            Some(code) => code,
            None if labelled(&["rate_limit", "too_many_requests"]) => 429,
            None if labelled(&["authentication"]) => 401,
            None if labelled(&["server", "api_error", "overloaded", "timeout", "internal", "unavailable"]) => 500,
            None if refusal.labels.is_empty() => 500,
            None => 400,
        };
        Self { status, ..refusal }
    }

    /// Reads `error`, with the cause that a router such as OpenRouter passes on inside its own words.
    fn relayed(error: &Value) -> Self {
        let (own, raw) = (Self::from_json(error), &error["metadata"]["raw"]);
        if raw.is_null() {
            return own;
        }
        let parsed: Option<Value> = raw.as_str().and_then(|text| serde_json::from_str(text).ok());
        let cause = Self::from_json(error_in(parsed.as_ref().unwrap_or(raw)));
        Self {
            message: format!("{}: {}", own.message, cause.message),
            labels: own.labels + &cause.labels,
            retry_after: own.retry_after.or(cause.retry_after),
            ..cause
        }
    }

    fn from_json(error: &Value) -> Self {
        let said = [&error["message"], &error["detail"], error].into_iter().find(|said| !said.is_null());
        let message = said.map(words).unwrap_or_default();
        let labels = ["type", "code", "status", "details"].map(|key| &error[key]);
        let labels = labels.iter().filter(|label| !label.is_null() && **label != "error").map(ToString::to_string);
        let mut details = error["details"].as_array().into_iter().flatten();
        let delay = details.find_map(|detail| duration(detail["retryDelay"].as_str()?));
        let lower = message.to_lowercase();
        Self {
            param: error["param"].as_str().filter(|param| !param.is_empty()).map(str::to_owned),
            labels: labels.collect::<String>().to_lowercase(),
            retry_after: delay.or_else(|| BEFORE_WAIT.iter().find_map(|lead| duration(lower.split_once(lead)?.1))),
            message,
            ..Self::default()
        }
    }

    pub(super) fn reason(&self) -> Reason {
        let all = format!("{} {} ", self.labels, self.message.to_lowercase());
        let says = |words: &[&str]| !self.is_page && words.iter().any(|word| all.contains(word));
        if let Some((.., reason)) = MEANINGS.iter().find(|(at, words, _)| at.contains(&self.status) && says(words)) {
            return *reason;
        }
        let no_allowance = all.split("limit: 0").skip(1).any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
        match self.status {
            400 | 422 if OVERFLOW.map(says) == [true, true, false] => Reason::ContextOverflow,
            401 | 403 if !self.is_page => Reason::RejectedKey,
            402 => Reason::QuotaExhausted,
            404 | 410 => Reason::NotFound,
            408 => Reason::ProviderTimeout,
            413 => Reason::ContextOverflow,
            429 if no_allowance => Reason::QuotaExhausted,
            429 => Reason::RateLimited,
            409 | 500.. => Reason::ProviderError,
            _ => Reason::RequestRefused,
        }
    }

    /// Whether trying again can help.
    pub(super) fn is_retryable(&self) -> bool {
        match self.reason() {
            Reason::RateLimited | Reason::ProviderTimeout | Reason::ProviderError => self.should_retry.unwrap_or(true),
            Reason::RequestRefused => self.should_retry.unwrap_or(false),
            _ => false,
        }
    }

    /// How many tokens a request may have, if this is an overflow that says.
    pub(super) fn context_tokens(&self) -> Option<u64> {
        let message = self.message.to_lowercase();
        let limit = |rest: &str| {
            let rest = rest.trim_start_matches([' ', ':', '(']);
            let (digits, unit) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(rest.len()));
            // Neither a size in bytes, nor the first term of a sum.
            let is_other = ["b", "kb", "mb", "char", "+"].iter().any(|other| unit.trim_start().starts_with(other));
            digits.replace(',', "").parse().ok().filter(|tokens| CONTEXT_SIZES.contains(tokens) && !is_other)
        };
        let named = BEFORE_LIMIT.iter().find_map(|lead| message.split(lead).skip(1).find_map(limit));
        named.filter(|_| self.reason() == Reason::ContextOverflow)
    }
}

/// The error in a `body`, which may be wrapped in a list and under a key.
fn error_in(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").filter(|error| error.is_object() || error.is_string()).unwrap_or(body)
}

/// The wait at the start of `text`, such as `250ms`, `1m2.5s` or `20 seconds`.
fn duration(mut text: &str) -> Option<Duration> {
    const UNITS: [(&str, f64); 5] = [("ms", 0.001), ("mil", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let mut seconds = None;
    while let Some(end @ 1..) = text.find(|c: char| !c.is_ascii_digit() && c != '.')
        && let Ok(number) = text[..end].parse::<f64>()
    {
        let unit = text[end..].trim_start();
        let (_, scale) = UNITS.iter().find(|(name, _)| unit.starts_with(name))?;
        *seconds.get_or_insert(0.0) += number * scale;
        text = unit.trim_start_matches(char::is_alphabetic);
    }
    Duration::try_from_secs_f64(seconds?).ok()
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
pub(super) fn page(text: &str) -> Option<String> {
    let title = text.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    let title = title.map(|(title, _)| format!(" titled \"{}\"", title.trim())).unwrap_or_default();
    text.trim_start().starts_with('<').then(|| format!("an HTML page{title}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Reason::*, *};

    fn refusal(status: u16, error: Value) -> Refusal {
        Refusal::from_body(status, json!({"error": error}).to_string().as_bytes())
    }

    #[test]
    fn each_refusal_has_its_reason() {
        let gemini = |message: &str, detail: Value| json!({"message": message, "details": [detail]});
        let relayed = |raw: Value| json!({"message": "Provider returned error", "metadata": {"raw": raw.to_string()}});
        let cases = [
            (400, gemini("bad", json!({"reason": "API_KEY_INVALID"})), RejectedKey),
            (403, json!("Your API key does not have permission to use the specified resource."), RejectedKey),
            (403, json!("Permission denied on resource 'publishers/google/models/m'"), RejectedKey),
            (403, json!("Project `p` does not have access to model `m`"), NotFound),
            (403, json!("You do not have permission to access the File abc or it may not exist."), RequestRefused),
            (400, json!({"message": "m is no longer supported", "code": "model_decommissioned"}), NotFound),
            (429, gemini("wait", json!({"violations": [{"quotaId": "RequestsPerDay"}]})), QuotaExhausted),
            (429, gemini("limit: 0, model: m", json!({})), QuotaExhausted),
            (429, gemini("limit: 15", json!({"violations": [{"quotaId": "PerMinute"}]})), RateLimited),
            (429, json!({"type": "insufficient_quota", "message": "m"}), QuotaExhausted),
            (429, json!({"details": {"error_code": "enforced_spend_limit_reached"}}), QuotaExhausted),
            (400, json!("the input length exceeds the context length"), ContextOverflow),
            (400, json!("Too many input tokens for this deployment"), ContextOverflow),
            (400, json!("max_tokens is too large: 999996"), RequestRefused),
            (400, relayed(json!({"error": {"message": "prompt is too long"}})), ContextOverflow),
            (400, json!({"message": "Failed to call a function.", "code": "tool_use_failed"}), ProviderError),
            (409, json!("a lock is held"), ProviderError),
            (500, json!("Conversation roles must alternate user/assistant"), RequestRefused),
            (529, json!({"type": "overloaded_error"}), ProviderError),
            (400, json!({"message": "no"}), RequestRefused),
        ];
        for (status, error, reason) in cases {
            let found = refusal(status, error.clone());
            let expected = (reason, matches!(reason, RateLimited | ProviderError));
            assert_eq!((found.reason(), found.is_retryable()), expected, "{error}");
        }
    }

    #[test]
    fn the_limit_in_an_overflow_is_read() {
        for (status, message, limit) in [
            (400, "prompt is too long: 210000 tokens > 200000 maximum", Some(200_000)),
            (400, "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", Some(200_000)),
            (400, "This model's maximum context length is 8,192 tokens. However, you requested 9000", Some(8192)),
            (400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192).", Some(8192)),
            (400, "Your request exceeded model token limit: 8192 (requested: 9000)", Some(8192)),
            (400, "request (9000 tokens) exceeds the available context size (8192 tokens)", Some(8192)),
            (429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 45000.", Some(30_000)),
            (429, "Rate limit reached for m on tokens per min (TPM): Limit 30000, Used 29000", None),
            (413, "the body is over the limit of 1048576 bytes", None),
        ] {
            assert_eq!(refusal(status, message.into()).context_tokens(), limit, "{message}");
        }
    }

    #[test]
    fn a_wait_in_the_body_is_read() {
        for (error, millis) in [
            (json!({"details": [{}, {"retryDelay": "1.5s"}]}), Some(1500)),
            (json!("Please try again in 250ms. Visit us."), Some(250)),
            (json!("Please try again in 1m2.5s."), Some(62_500)),
            (json!("Please retry after 20 seconds"), Some(20_000)),
            (json!("Try again in a while"), None),
        ] {
            assert_eq!(refusal(429, error.clone()).retry_after, millis.map(Duration::from_millis), "{error}");
        }
    }
}
