//! What can go wrong with the file, and how each is put to the user.

use std::path::Path;

use callboard_actors::store::failure;
use rusqlite::ErrorCode;

use crate::{Error, Reason};

pub(super) type Outcome<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub(super) enum Fault {
    /// It may pass: a full disk, a read-only folder.
    Unwritable(String),
    /// Another process has the lock, and is getting nowhere.
    Held,
    /// The file that is open is no longer at its path, so nobody would find what is written to it.
    Gone,
    Damaged(String),
    Newer {
        found: usize,
        known: usize,
    },
    Foreign,
    /// The file is fine, and one command or record is not.
    Other(Error),
}

impl Fault {
    /// Whether the file must be left alone from now on.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Newer { .. } | Self::Foreign | Self::Gone)
    }

    pub fn explain(self, path: &Path) -> Error {
        let path = path.display();
        let refuse = |why: String| Reason::StoreRefused.error(format!("the store {path} {why}"));
        let elsewhere = "or set CALLBOARD_STATE_DIR to another folder";
        match self {
            Self::Unwritable(cause) => failure(format!(
                "the store {path} cannot be written: {cause}; free disk space and check the folder's permissions, {elsewhere}"
            )),
            Self::Held => failure(format!(
                "the store {path} is locked by another process that does not go on, such as a Callboard that was \
 suspended with Ctrl-Z or a debugger; continue or end that process"
            )),
            Self::Gone => refuse("was deleted or replaced while this process had it open; restart Callboard".into()),
            Self::Damaged(cause) => refuse(format!(
                "is damaged ({cause}) and was left untouched; restore a backup, move it away, {elsewhere}"
            )),
            Self::Newer { found, known } => refuse(format!(
                "was made by a newer Callboard (format {found}; this one knows {known}) and was left untouched; upgrade, {elsewhere}"
            )),
            Self::Foreign => {
                refuse(format!("is another program's database and was left untouched; move it away, {elsewhere}"))
            }
            Self::Other(error) => error,
        }
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            Some(ErrorCode::DatabaseBusy) => Self::Held,
            _ => Self::Unwritable(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Unwritable(error.to_string())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
