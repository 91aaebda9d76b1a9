use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(transparent)]
        #[schemars(inline, description = "")]
        pub struct $name(Arc<str>);

        impl $name {
            /// A new id. Ids sort by time, which keeps inserts at the end of a database index.
            pub fn generate() -> Self {
                Self::from_uuid(Uuid::now_v7())
            }

            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }

            fn from_uuid(uuid: Uuid) -> Self {
                Self::from(&*uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.into())
            }
        }

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(id.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

id! {
    /// Names a session.
    SessionId
}
id! {
    /// Names a turn. On the wire it is `requestId`.
    TurnId
}
id! {
    /// Names a request for permission.
    PermissionId
}
id! {
    /// Names one run of one process that uses a store.
    NodeId
}

/// Stored ids are derived under this namespace, so it can never change.
const NAMESPACE: Uuid = Uuid::from_u128(0x6c1f_0b0e_52c4_4a57_9d0a_7e3b_8f21_c4d6);

pub(crate) fn digest(parts: &impl Serialize) -> Uuid {
    Uuid::new_v5(&NAMESPACE, &serde_json::to_vec(parts).unwrap_or_default())
}

// Deriving ids from an idempotency key makes a repeat land on the first call's rows, in any process.
impl SessionId {
    pub(crate) fn for_key(principal: Option<&str>, key: &str) -> Self {
        Self::from_uuid(digest(&("session", principal, key)))
    }

    pub(crate) fn for_child(parent: &Self, key: &str) -> Self {
        Self::from_uuid(digest(&("child", parent, key)))
    }
}

impl TurnId {
    pub(crate) fn for_key(session: &SessionId, key: &str) -> Self {
        Self::from_uuid(digest(&("turn", session, key)))
    }
}

impl PermissionId {
    pub(crate) fn for_key(turn: &TurnId, key: &str) -> Self {
        Self::from_uuid(digest(&("gate", turn, key)))
    }
}
