//! Plain data shared by every layer. Most of it is stored, so its serialized form may only grow.

mod backend;
mod bounds;
mod budget;
mod caller;
mod content;
mod error;
mod event;
mod ids;
mod input;
mod latest;
mod limits;
mod newer;
mod notice;
mod outcome;
mod params;
mod permission;
mod queries;
mod quota;
mod reach;
mod reason;
mod requests;
mod retention;
mod rule;
mod schema;
mod spending;
mod status;
mod table;
mod text;
mod weight;
mod workspace;

pub use backend::{BackendKind, BackendState, BackendStatus, Offers};
pub(crate) use bounds::{Bounds, Narrowing};
pub use bounds::{Rules, Sandbox, SandboxMode};
pub use budget::{Budget, Price};
pub use caller::Caller;
pub use content::{Attachment, FilePart, ImageUrl, Message, Opaque, Part, ToolCall, ToolResult};
pub use error::{Error, ErrorKind, Result};
pub use event::{Entry, Event, PlanStep, RuntimeEvent};
pub(crate) use ids::digest;
pub use ids::{NodeId, PermissionId, SessionId, TurnId};
pub(crate) use input::{FEATURES, Job, Origin, RECIPE_2, Source};
pub use input::{SessionInfo, TurnInput};
pub use latest::Latest;
pub use limits::Limits;
pub use notice::{Occasion, Subscription};
pub use outcome::{Outcome, StopReason, Usage};
pub use params::{Detail, Effort, RuntimeParams};
pub use permission::{Decision, Permission, PermissionPolicy};
pub use queries::{ListQuery, StatusQuery, Until, WaitQuery};
pub use quota::Quota;
pub use reach::Reach;
pub(crate) use reach::Use;
pub use reason::Reason;
pub use requests::{NewSession, Prompt};
pub use retention::{Prune, Pruned, Retention, parse_age};
pub(crate) use rule::{IGNORES_CASE, Pattern};
pub use rule::{Rule, Wild};
pub(crate) use schema::{Schema, compile_schema};
pub use spending::{UsageBy, UsageQuery, UsageReport, UsageRow};
pub use status::SessionStatus;
pub(crate) use table::{Put, Table};
pub(crate) use text::section;
pub use text::{decode_text, headline};
pub(crate) use weight::json_bytes;
pub use weight::{json_in, nests_deeper, number_over, weigh_json};
pub(crate) use workspace::Checking;
pub use workspace::{Check, Workspace};

/// A JSON object.
pub type JsonObject = serde_json::Map<String, serde_json::Value>;

/// Milliseconds since the Unix epoch.
#[doc(hidden)]
pub fn now_ms() -> u64 {
    millis(std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// A duration in whole milliseconds.
#[doc(hidden)]
pub fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// Reads `value` as a `T`, with an `invalid_arguments` error that names the field at fault under `place`.
#[doc(hidden)]
pub fn parse_at<'de, T: serde::Deserialize<'de>>(
    place: &str,
    value: impl serde::Deserializer<'de> + Copy,
) -> Result<T> {
    // Keeping the path allocates for every key, so that is done only to explain a failure.
    T::deserialize(value).or_else(|_| serde_path_to_error::deserialize(value)).map_err(|error| {
        let path = error.path().to_string();
        let place = [place, path.trim_matches('.')].iter().filter(|s| !s.is_empty()).copied().collect::<Vec<_>>();
        let cause = headline(&error.into_inner().to_string(), 400);
        Error::invalid(if place.is_empty() { cause } else { format!("{}: {cause}", place.join(".")) })
    })
}

/// Locks a mutex whose data stays valid even if a holder panicked.
#[doc(hidden)]
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub(crate) fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}
