//! Opening and closing a session with its agent and the layer.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;

use super::jobs::Done;
use crate::{
    Reason, Result, SessionInfo,
    kernel::{
        Agent, Labels, Layer,
        core::Core,
        placement::Place,
        store::{Applied, Command},
    },
    supervision::catch_panic,
};

/// How long an agent's create or close hook may take.
const HOOK_DEADLINE: Duration = Duration::from_secs(30);
/// How long a follow-up waits for its source to be closed with the agent.
const SOURCE_CLOSING: Duration = Duration::from_secs(6);

/// Runs the create hook and then `command`. An agent that prepared for a session that was not stored is told to close it.
pub(super) async fn open(core: &Arc<Core>, place: &Place, info: &SessionInfo, command: Command) -> Result<Applied> {
    if let Some(agent) = place.here() {
        if let Some(layer) = &core.settings.layer {
            hook("preparing the session", layer.create_session(&**agent, info)).await?;
        }
        hook("the agent's create hook", agent.create_session(info)).await?;
    }
    let result = async {
        // Last, so that a follow-up that is refused takes nothing from its source.
        take_over(core, info).await?;
        core.write(&info.id, command).await
    };
    let result = result.await;
    if let (Err(_), Some(agent)) = (&result, place.here()) {
        close_hook(&**agent, info).await;
    }
    result
}

async fn take_over(core: &Core, info: &SessionInfo) -> Result<()> {
    let Some(source) = &info.source else { return Ok(()) };
    let bequest = Command::Bequeath { heir: info.id.clone(), with_copy: source.copy.is_some() };
    let done = Box::pin(core.command(&source.session_id, bequest, Arc::default())).await?;
    // A task that has just ended is still being closed, which must not reach a worker after the follow-up's restore.
    let _ = tokio::time::timeout(SOURCE_CLOSING, done.idle).await;
    Ok(())
}

pub(super) async fn close(core: Arc<Core>, info: Arc<SessionInfo>) -> Done {
    if let Some(agent) = core.agents.get(&info.agent_id) {
        close_hook(&*agent, &info).await;
    }
    if let Some(layer) = &core.settings.layer
        && let Err(error) = hook("tidying up after the session", tidy_up(&core, &**layer, &info)).await
    {
        tracing::warn!(session = %info.id, %error, "the session closed all the same");
    }
    Done::default()
}

async fn tidy_up(core: &Arc<Core>, layer: &dyn Layer, info: &SessionInfo) -> Result<()> {
    // Read now, since another process may have followed the session up while its agent was closing it.
    let is_isolated = !info.workspace.is_shared();
    if is_isolated && core.store.session(&info.id).await?.is_some_and(|session| session.state.heir.is_some()) {
        return Ok(());
    }
    layer.close_session(info, Labels { core: core.clone(), session: info.id.clone() }).await
}

async fn close_hook(agent: &dyn Agent, info: &SessionInfo) {
    let closing = async {
        agent.close_session(info).await;
        Ok(())
    };
    if let Err(error) = hook("the agent's close hook", closing).await {
        tracing::warn!(session = %info.id, %error, "the session closed all the same");
    }
}

fn hook(name: &str, work: impl Future<Output = Result<()>>) -> impl Future<Output = Result<()>> {
    let late = move |_| Reason::Timeout.error(format!("{name} took over {} s", HOOK_DEADLINE.as_secs()));
    tokio::time::timeout(HOOK_DEADLINE, catch_panic(name, work)).map(move |result| result.map_err(late)?)
}
