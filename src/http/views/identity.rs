//! Who is signed in, and what they can choose from.

use std::sync::Arc;

use axum::{Extension, Json, extract::State};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Caller, http::App};

/// The caller.
#[derive(Serialize, JsonSchema)]
pub(super) struct Identity {
    /// Its name in the journal: `local` or `remote` if it has none.
    name: String,
    /// Whether it sees every session, and may restart workers.
    admin: bool,
    /// The configured checks.
    checks: Vec<String>,
    /// For `callboard dashboard`, the folder that it was started in.
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<String>,
}

pub(super) async fn show(State(app): State<Arc<App>>, Extension(caller): Extension<Caller>) -> Json<Identity> {
    let here = std::env::current_dir().ok().filter(|_| app.is_personal);
    Json(Identity {
        name: caller.label().to_owned(),
        admin: caller.only().is_none(),
        checks: app.runtime.check_names(),
        folder: here.and_then(|here| here.into_os_string().into_string().ok()),
    })
}
