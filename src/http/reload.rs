//! `POST /api/reload`. Nothing else reads the config again, since an agent may have changed the file.

use std::sync::{Arc, Mutex};

use axum::{Extension, Json, extract::State};
use callboard_actors::lock;

use super::{App, refusal::Refusal};
use crate::{
    Caller, Config, Error, Result,
    setup::reload::{Applied, Reloaded},
};

pub(super) const PATH: &str = "/api/reload";

pub(super) struct Reloader {
    pub read: Box<dyn Fn() -> Result<Config> + Send + Sync>,
    /// Held from the reading on, so that of two reloads the later file wins.
    pub applied: Mutex<Applied>,
}

pub(super) async fn reload(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Reloaded>, Refusal> {
    caller.check_admin("reload the config")?;
    // On a thread of its own it reads files, and is finished even if the caller hangs up.
    let reloading = tokio::task::spawn_blocking(move || apply(&app));
    match reloading.await.map_err(|error| Error::internal(error.to_string()))? {
        Ok(reloaded) => {
            tracing::info!(changes = %crate::wire::json(&reloaded), "the config was reloaded");
            Ok(Json(reloaded))
        }
        Err(error) => {
            tracing::warn!(%error, "a reload was refused");
            Err(Error::invalid(format!("nothing was reloaded: {error}")).into())
        }
    }
}

fn apply(app: &App) -> Result<Reloaded> {
    let no_file = || Error::config("this server was not started by `callboard serve` with a config file");
    let reloader = app.reloader.as_ref().ok_or_else(no_file)?;
    let mut applied = lock(&reloader.applied);
    let mut config = (reloader.read)()?;
    let door = app.guard.door.get().changed_to(&config.http)?;
    let reloaded = applied.reload(&app.runtime, &mut config)?;
    app.runtime.expect_callers(door.holders.callers());
    app.guard.door.set(door);
    app.mcp.describe_anew();
    Ok(reloaded)
}
