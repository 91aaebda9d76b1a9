//! One entry of `notify`.

use std::collections::BTreeMap;

use callboard_actors::Occasion;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

/// Who is told of turns: a `command` or a `url`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct NotifyConfig {
    /// What to tell of. By default, all three.
    #[serde(default = "everything")]
    #[schemars(!default)]
    pub on: Vec<Occasion>,
    /// A program and its arguments. It gets the event as JSON on its standard input.
    pub command: Option<Vec<String>>,
    /// Variables to set for the command.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Where the event is posted as JSON.
    #[schemars(with = "Option<String>")]
    pub url: Option<SecretString>,
    /// The key that signs what is posted, as Standard Webhooks writes it: base64, with or without `whsec_` before it.
    #[schemars(with = "Option<String>")]
    pub secret: Option<SecretString>,
}

fn everything() -> Vec<Occasion> {
    vec![Occasion::Finished, Occasion::Failed, Occasion::Permission]
}
