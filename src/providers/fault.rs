//! What can go wrong in a call, and the typed error that each thing becomes.

use callboard_actors::{Error, Reason};
use serde_json::Value;

use super::refusal::{Refusal, page};
use crate::wire::Secrets;

/// How much of a service's own words an error repeats.
const MAX_QUOTE_CHARS: usize = 600;

pub(super) const NOT_FOUND_REMEDY: &str = "; check the model's name and the provider's baseUrl";

/// A refusal with a word of each list is about the number of tools.
const TOO_MANY_TOOLS: [&[&str]; 2] = [
    &["tools", "function declarations", "function_declarations"],
    &["array too long", "maximum number", "too many", "at most", "maximum of"],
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
        Self::Refused(Box::new(Refusal::in_stream(error)))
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
        let reason = refusal.reason();
        let remedy = match reason {
            Reason::RejectedKey => format!("; check {key_hint}"),
            Reason::QuotaExhausted => "; add credit or raise the limit there, or use another provider".into(),
            Reason::RateLimited => "; try again later".into(),
            Reason::NotFound => NOT_FOUND_REMEDY.into(),
            Reason::ContextOverflow => "; send less, or use a model with a larger context".into(),
            Reason::RequestRefused if has_too_many_tools(&refusal) => {
                "; offer fewer tools, with the agent's mcpServers or a server's includeTools".into()
            }
            _ if refusal.is_page => "; check the provider's baseUrl and any proxy".into(),
            _ => String::new(),
        };
        let request = refusal.request_id.as_deref().map(|id| format!(", request {}", quote(id))).unwrap_or_default();
        let (status, said) = (refusal.status, quote(&refusal.message));
        let message =
            format!("provider {id:?} failed (HTTP {status}{request}): {}{remedy}", said.trim_end_matches('.'));
        reason.error(message).retryable(refusal.is_retryable())
    }
}

fn has_too_many_tools(refusal: &Refusal) -> bool {
    let said = format!("{} {}", refusal.param.as_deref().unwrap_or_default(), refusal.message).to_lowercase();
    TOO_MANY_TOOLS.iter().all(|words| words.iter().any(|word| said.contains(word)))
}
