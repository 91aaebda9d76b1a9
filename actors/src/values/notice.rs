//! What a person can be told of while they are away.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that happened to a turn.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Occasion {
    /// It did its job, or was cancelled.
    Finished,
    /// It failed, was interrupted, had all its requests denied, or did not pass its check.
    Failed,
    /// It waits for a decision.
    Permission,
}

/// A receiver's wish to hear of a turn. It is stored with the turn, so that any process that ends the turn knows of it.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    /// A digest of the receiver's address, which may itself be a secret.
    pub(crate) to: Arc<str>,
    /// Words, since a newer Callboard may know more occasions.
    on: Vec<String>,
}

impl Subscription {
    /// The wish of the receiver at `address`.
    pub fn new(address: &impl Serialize, on: &[Occasion]) -> Self {
        let on = on.iter().map(|occasion| <&str>::from(occasion).to_owned()).collect();
        Self { to: super::digest(address).simple().to_string().into(), on }
    }

    pub(crate) fn wants(&self, occasion: Occasion) -> bool {
        self.on.iter().any(|word| word == <&str>::from(occasion))
    }
}
