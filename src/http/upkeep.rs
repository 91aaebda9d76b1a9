//! The routes that are no tools, since a model has no business with them: spending, and removal.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::State,
    http::request::Parts,
    routing::{get, post},
};
use serde_json::{Value, json};

use super::{
    App,
    api::{id, query},
    refusal::Refusal,
};
use crate::{Caller, Error, SessionId, UsageQuery, UsageReport};

pub(super) const USAGE: &str = "/api/usage";
pub(super) const REMOVE: &str = "/api/sessions/{id}/remove";

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new().route(USAGE, get(usage)).route(REMOVE, post(remove))
}

async fn usage(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    parts: Parts,
) -> Result<Json<UsageReport>, Refusal> {
    let pairs = query(&parts)?;
    let value =
        |name: &str| pairs.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| &**value);
    let query = UsageQuery::parse(value("by"), value("since"))?;
    Ok(Json(app.runtime.as_caller(caller).usage(query).await?))
}

async fn remove(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    mut parts: Parts,
) -> Result<Json<Value>, Refusal> {
    let (runtime, id) = (app.runtime.as_caller(caller), SessionId::from(id(&mut parts).await?));
    // In a task of its own, so that a client that hangs up does not leave it half done.
    let removing = tokio::spawn(async move { runtime.remove(&id).await.map(|()| id) });
    let id = removing.await.map_err(|error| Error::internal(error.to_string()))??;
    Ok(Json(json!({"removed": true, "sessionId": id})))
}
