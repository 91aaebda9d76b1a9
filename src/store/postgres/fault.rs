//! What can go wrong with the database, and how each is put to the user.

use std::{error::Error as _, io, time::Duration};

use callboard_actors::store::failure;
use deadpool_postgres::PoolError;

use crate::{Error, Reason};

pub(super) type Outcome<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub(super) enum Fault {
    /// It should pass: a restart, a network failure, a full disk.
    Away(String),
    /// Somebody has to act: a wrong password, a bad certificate, a missing privilege, a newer format.
    Refused(String),
    /// This node's lease ran out, and it has not joined again yet.
    Lapsed,
    /// The database is fine, and one command or record is not.
    Other(Error),
}

impl Fault {
    pub fn silence(limit: Duration) -> Self {
        Self::Away(format!("no answer within {:.1} s", limit.as_secs_f32()))
    }

    /// The error for a call. Even a refusal is retryable, since it can be put right while the node runs.
    pub fn explain(self, place: &str) -> Error {
        match self {
            Self::Away(cause) => failure(format!("the database {place} is not available: {cause}; try again shortly")),
            Self::Refused(cause) => failure(format!("the database {place} cannot be used: {cause}")),
            Self::Lapsed => failure(format!("this node has no lease in the database {place} just now; try again")),
            Self::Other(error) => error,
        }
    }

    /// The error for opening the store.
    pub fn explain_at_start(self, place: &str) -> Error {
        match self {
            Self::Refused(_) => Reason::StoreRefused.error(self.explain(place).message()),
            _ => self.explain(place),
        }
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        // The server's detail is left out, because it can quote a row.
        if let Some(said) = error.as_db_error() {
            let message = said.message();
            return match said.code().code().get(..2) {
                Some("28") if message.contains("pg_hba.conf") => {
                    Self::Refused(format!("{message}; check sslmode in the store's URL, and the server's pg_hba.conf"))
                }
                Some("28") => Self::Refused(format!("{message}; check the user and password in the store's URL")),
                Some("3D") => Self::Refused(format!("{message}; create it with createdb")),
                Some("42" | "3F") => Self::Refused(format!(
                    "{message}; the user must be able to create the schema callboard, or own it, \
                     and nothing else may use that schema"
                )),
                _ => Self::Away(message.to_owned()),
            };
        }
        let message = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
        match error.source().map(|cause| cause.downcast_ref::<io::Error>()) {
            Some(Some(_)) if message.contains("UnsupportedCertVersion") => Self::Refused(
"its certificate is of version 1, which cannot be verified, nor used before TLS 1.3; issue one with a subjectAltName".into(),
),
Some(Some(io)) if io.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
                Self::Refused(format!("{message}; check sslmode and sslrootcert in the store's URL"))
            }
            Some(None) => Self::Refused(format!("{message}; check the store's URL")),
            _ => Self::Away(message),
        }
    }
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Closed => Self::Other(Error::shutting_down()),
            other => Self::Away(other.to_string()),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
