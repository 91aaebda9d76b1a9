//! The watcher, a supervised task. It passes on what other processes wrote to the store, and looks there for turns
//! that nobody is looking after. It keeps nothing that matters.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::sync::Notify;

use super::{
    core::Core,
    placement::Place,
    router::RouterMsg,
    session::Nudge,
    store::{Changes, Command, Holder, Session, TurnRecord, Unattended, unknown_feature},
};
use crate::{Error, Result, SessionId, now_ms};

const RECOVERY_PERIOD: Duration = Duration::from_millis(500);

/// The turns in the store that wait for a node.
#[derive(Default)]
pub(crate) struct Offers {
    /// There may be a new one.
    pub fresh: Notify,
    /// About how many sessions have one.
    pub count: AtomicUsize,
    /// The edition of the agents that other nodes were last told of.
    advertised: AtomicU64,
}

pub(super) async fn watch(core: Arc<Core>) -> Error {
    let changes = async {
        // An earlier watcher may have died with news in hand.
        let mut changes = Changes::Unknown;
        loop {
            match &changes {
                Changes::Sessions(ids) => ids.iter().for_each(|id| core.bells.ring(id)),
                Changes::Unknown => core.bells.ring_all(),
                Changes::Offered => core.offers.fresh.notify_one(),
                Changes::LeaseLost => core.interrupt_running("this node lost touch with the store"),
            }
            let _ = core.routes.router.send(RouterMsg::Changed(changes)).await;
            changes = core.store.changes().await;
        }
    };
    let recovery = async {
        loop {
            let _ = tokio::time::timeout(RECOVERY_PERIOD, core.offers.fresh.notified()).await;
            if core.bells.has_listeners() {
                core.store.want_news();
            }
            if let Err(error) = catch_up(&core).await {
                tracing::debug!(%error, "unattended turns are left for the next round");
            }
        }
    };
    tokio::select! {
        never = changes => never,
        never = recovery => never,
    }
}

/// Tells other nodes of this one's agents, ends the turns that dead processes were running and the idle ones whose
/// time is up, and offers this process the queued turns that nobody holds.
pub(super) async fn catch_up(core: &Arc<Core>) -> Result<()> {
    advertise(core).await?;
    let turns = core.store.unattended().await?;
    // Before a dead node's turns are interrupted, since it may have left their answers.
    if turns.iter().any(|turn| matches!(&turn.holder, Holder::Node(node) if node != core.store.node())) {
        core.unsaved.is_shelf_done.store(false, Ordering::Relaxed);
    }
    core.save_late().await?;
    core.offers.count.store(turns.iter().filter(|turn| turn.holder == Holder::Nobody).count(), Ordering::Relaxed);
    futures::future::join_all(turns.into_iter().map(|turn| recover(core, turn))).await.into_iter().collect()
}

async fn advertise(core: &Arc<Core>) -> Result<()> {
    let edition = if core.adopts(None) { core.agents.edition() } else { 0 };
    if core.store.machine().is_some() && core.offers.advertised.load(Ordering::Relaxed) != edition {
        let agents = if core.adopts(None) { core.describe_agents(None, false).await? } else { Vec::new() };
        core.store.advertise(agents).await?;
        core.offers.advertised.store(edition, Ordering::Relaxed);
    }
    Ok(())
}

async fn recover(core: &Arc<Core>, Unattended { session, agent_id, holder }: Unattended) -> Result<()> {
    let adopts = || core.adopts(Some(&session)) && core.agents.get(&agent_id).is_some();
    let wanted = match holder {
        Holder::Node(node) if node == *core.store.node() && core.routes.is_busy(&session) => return Ok(()),
        // Another process has woken it, or its write was committed after its actor had died.
        Holder::Node(node) if node == *core.store.node() => true,
        Holder::Node(dead) => core.write(&session, Command::Release(dead)).await.map(|_| adopts())?,
        Holder::Nobody => match expire(core, &session).await? {
            Some(stored) if core.store.machine().is_some() => belongs_here(core, &stored).await? && adopts(),
            _ => adopts(),
        },
        Holder::Overdue => expire(core, &session).await.map(|_| false)?,
    };
    if wanted || core.routes.is_loaded(&session) {
        core.notify(&session, Nudge::Sync).await?;
    }
    Ok(())
}

/// Ends the turns whose time is up, and gives the session.
async fn expire(core: &Arc<Core>, id: &SessionId) -> Result<Option<Session>> {
    let is_due = |turn: &TurnRecord| turn.expires_at().is_some_and(|at| at <= now_ms());
    match core.store.session(id).await? {
        Some(session) if session.state.open.iter().any(is_due) => {
            Ok(Some(core.write(id, Command::Expire).await?.session))
        }
        session => Ok(session),
    }
}

/// Whether this node can run the session. If no node has been able to for a lease period, its queued turns fail.
async fn belongs_here(core: &Arc<Core>, session: &Session) -> Result<bool> {
    let waited = now_ms().saturating_sub(session.state.last_activity_at) > core.settings.limits.lease_ms;
    match core.place(Some(&session.info.agent_id), session.state.machine.as_deref()) {
        Ok(place) => return Ok(matches!(place, Place::Here(_))),
        Err(error) if waited && core.adopts(None) => {
            // A resumable turn can wait for its agent to come back, and another version's or profile's is not ours to end.
            let queued = session.state.open.iter().filter(|turn| turn.holder.is_none() && !turn.resumable);
            let is_ours = |turn: &&TurnRecord| {
                session.lacks().or(unknown_feature(&turn.requires)).is_none()
                    && (turn.profile.is_none() || turn.profile == core.settings.profile)
            };
            for turn in queued.filter(is_ours) {
                core.write(&session.info.id, Command::Withdraw(turn.id.clone(), error.clone())).await?;
            }
        }
        Err(_) => {}
    }
    Ok(false)
}
