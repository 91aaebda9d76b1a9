//! Watches the store for what other processes did, and for the turns that dead ones left behind.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::sync::Notify;

use crate::{
    Result, SessionId, now_ms,
    placement::Place,
    router::RouterMsg,
    runtime::Core,
    session::Call,
    store::{Abandoned, Changes, Command},
};

const RECOVERY_PERIOD: Duration = Duration::from_millis(500);

pub(crate) async fn watch(core: Arc<Core>) {
    let offered = Notify::new();
    let changes = async {
        loop {
            let changes = core.store.changes().await;
            match &changes {
                Changes::Sessions(ids) => ids.iter().for_each(|id| core.bells.ring(id)),
                Changes::Unknown => core.bells.ring_all(),
                Changes::Offered => offered.notify_one(),
                Changes::LeaseLost => core.interrupt_running("this node lost touch with the store"),
            }
            let _ = core.router.send(RouterMsg::Changed(changes)).await;
        }
    };
    let recovery = async {
        loop {
            let _ = tokio::time::timeout(RECOVERY_PERIOD, offered.notified()).await;
            if let Err(error) = catch_up(&core).await {
                tracing::debug!(%error, "abandoned turns are left for the next round");
            }
        }
    };
    tokio::join!(changes, recovery);
}

/// Tells other nodes of this one's agents, ends the turns that dead processes were running, and offers this process
/// the queued turns that nobody holds.
pub(crate) async fn catch_up(core: &Core) -> Result<()> {
    advertise(core).await?;
    let abandoned = core.store.abandoned().await?;
    core.offered.store(abandoned.len(), Ordering::Relaxed);
    futures::future::join_all(abandoned.into_iter().map(|turn| recover(core, turn))).await.into_iter().collect()
}

async fn advertise(core: &Core) -> Result<()> {
    let edition = if core.adopts() { core.registry.edition() } else { 0 };
    if core.store.machine().is_some() && core.advertised.load(Ordering::Relaxed) != edition {
        let agents = if core.adopts() { core.describe_agents(None, false).await? } else { Vec::new() };
        core.store.advertise(agents).await?;
        core.advertised.store(edition, Ordering::Relaxed);
    }
    Ok(())
}

async fn recover(core: &Core, Abandoned { session, agent_id, holder }: Abandoned) -> Result<()> {
    let wanted = match holder {
        Some(dead) => {
            core.write(&session, Command::Release(dead)).await?;
            core.registry.find(&agent_id).is_some()
        }
        None if core.store.machine().is_some() => belongs_here(core, &session).await?,
        None => core.registry.find(&agent_id).is_some(),
    };
    if (wanted && core.adopts()) || core.sessions.contains_key(&session) {
        core.router.send(RouterMsg::Session(session, Call::Sync)).await?;
    }
    Ok(())
}

/// Whether this node can run the session. If no node has been able to for a lease period, its queued turns fail.
async fn belongs_here(core: &Core, id: &SessionId) -> Result<bool> {
    let Some(session) = core.store.session(id).await? else { return Ok(false) };
    let waited = now_ms().saturating_sub(session.state.last_activity_at) > core.registry.limits().lease_ms;
    match core.place(Some(&session.info.agent_id), session.state.machine.as_deref()) {
        Ok(place) => return Ok(matches!(place, Place::Here(_))),
        // A resumable turn, such as a workflow at a gate, can wait for its agent to come back.
        Err(error) if waited && core.adopts() => {
            for turn in session.state.open.iter().filter(|turn| turn.holder.is_none() && !turn.resumable) {
                core.write(id, Command::Withdraw(turn.id.clone(), error.clone())).await?;
            }
        }
        Err(_) => {}
    }
    Ok(false)
}
