//! Finding sessions. A database keeps each one's [`Listing`] in an index, and so judges a filter without reading records.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use super::Session;
use crate::{SessionId, SessionStatus};

// These are stored, so none can change its meaning.
const STATUS: i32 = 0b111;
const WAITING: i32 = 1 << 3;
const CHILD: i32 = 1 << 4;
const LABELLED: i32 = 1 << 5;
/// The partial indexes have this one spelled out.
const OWING: i32 = 1 << 6;
const SUCCEEDED: i32 = 1 << 7;
const FELL_SHORT: i32 = 1 << 8;

/// PostgreSQL refuses a row of an index that has over 2,700 bytes.
const FOLDER_BYTES: usize = 512;

/// Which sessions to list.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only this agent's.
    pub agent_id: Option<String>,
    /// Only this caller's.
    pub principal: Option<String>,
    /// Only those that sort after this activity time and id.
    pub before: Option<(u64, SessionId)>,
    /// Only those that stand so.
    pub status: Option<SessionStatus>,
    /// Only those that do, or do not, wait for a decision.
    pub waiting: Option<bool>,
    /// Only those whose last turn did, or did not, do its job.
    pub success: Option<bool>,
    /// Leaves out those that another started.
    pub no_children: bool,
    /// Only those with this label.
    pub label: Option<&'static str>,
    /// Only those that began in this folder, or inside it.
    pub folder: Option<PathBuf>,
    /// Only those with this text in their title, in any case.
    pub title: Option<String>,
    /// Only those whose id ends so.
    pub id_end: Option<String>,
    /// At most this many.
    pub limit: usize,
}

/// What an index holds of a session, or what a filter wants of that.
#[derive(Debug, PartialEq)]
pub struct Listing {
    /// Its status and some facts, as bits. A filter wants these values in the bits of its mask.
    pub marks: i32,
    /// The start of its folder's path, with a closing separator. A filter wants one that starts so.
    pub folder: String,
    /// Its title in lower case. A filter wants one that contains this.
    pub title: String,
}

impl Session {
    /// What to keep of it in the index.
    pub fn listing(&self) -> Listing {
        let folder = self.info.home().as_deref().map(indexed).unwrap_or_default();
        Listing { marks: self.marks(), folder, title: self.state.title.to_lowercase() }
    }

    fn marks(&self) -> i32 {
        let Self { info, state } = self;
        let facts = [
            (WAITING, state.is_waiting()),
            (CHILD, info.parent().is_some()),
            (LABELLED, !state.labels.is_empty()),
            (OWING, !state.owed.is_empty()),
            (SUCCEEDED, state.success() == Some(true)),
            (FELL_SHORT, state.success() == Some(false)),
        ];
        facts.into_iter().filter(|(_, holds)| *holds).fold(status_bits(state.status()), |marks, (bit, _)| marks | bit)
    }
}

impl Filter {
    /// The bits of the marks that it cares about, and what it wants of a listing.
    pub fn wanted(&self) -> (i32, Listing) {
        let (mask, marks) = self.marks();
        let folder = self.folder.as_deref().map(indexed).unwrap_or_default();
        (mask, Listing { marks, folder, title: self.title.as_deref().unwrap_or_default().to_lowercase() })
    }

    fn marks(&self) -> (i32, i32) {
        let wishes = [
            self.status.map(|status| (STATUS, status_bits(status))),
            self.waiting.map(|waiting| (WAITING, if waiting { WAITING } else { 0 })),
            self.success.map(|success| (SUCCEEDED | FELL_SHORT, if success { SUCCEEDED } else { FELL_SHORT })),
            self.no_children.then_some((CHILD, 0)),
            self.label.map(|_| (LABELLED, LABELLED)),
        ];
        wishes.into_iter().flatten().fold((0, 0), |(mask, marks), (bits, values)| (mask | bits, marks | values))
    }

    /// Whether `session` belongs in the list.
    pub fn admits(&self, session: &Session) -> bool {
        let (Session { info, state }, (mask, marks)) = (session, self.marks());
        session.marks() & mask == marks
            && self.agent_id.as_ref().is_none_or(|agent| *agent == info.agent_id)
            && (self.principal.is_none() || self.principal == info.principal)
            && self.before.as_ref().is_none_or(|(at, id)| (state.last_activity_at, &info.id) < (*at, id))
            && self.label.is_none_or(|wanted| state.labels.iter().any(|label| label == wanted))
            && self.id_end.as_ref().is_none_or(|end| info.id.as_str().ends_with(end))
            && self.title.as_ref().is_none_or(|text| state.title.to_lowercase().contains(&text.to_lowercase()))
            && self.folder.as_ref().is_none_or(|folder| info.home().is_some_and(|home| home.starts_with(folder)))
    }
}

fn status_bits(status: SessionStatus) -> i32 {
    match status {
        SessionStatus::Active => 0,
        SessionStatus::Busy => 1,
        SessionStatus::Idle => 2,
        SessionStatus::Failed => 3,
        SessionStatus::Closed => 4,
    }
}

fn indexed(folder: &Path) -> String {
    let mut text = format!("{}{MAIN_SEPARATOR}", folder.to_string_lossy().trim_end_matches(MAIN_SEPARATOR));
    text.truncate(text.floor_char_boundary(FOLDER_BYTES));
    text
}
