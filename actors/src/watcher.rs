//! Watches the store for what other processes did, and for the turns that dead ones left behind.

use std::{sync::Arc, time::Duration};

use crate::{
    Result,
    router::RouterMsg,
    runtime::Core,
    session::Call,
    store::{Abandoned, Changes, Command},
};

const RECOVERY_PERIOD: Duration = Duration::from_millis(500);

pub(crate) async fn watch(core: Arc<Core>) {
    let changes = async {
        loop {
            let changes = core.store.changes().await;
            match &changes {
                Changes::Sessions(ids) => ids.iter().for_each(|id| core.bells.ring(id)),
                Changes::Unknown => core.bells.ring_all(),
            }
            let _ = core.router.send(RouterMsg::Changed(changes)).await;
        }
    };
    let recovery = async {
        loop {
            tokio::time::sleep(RECOVERY_PERIOD).await;
            if let Err(error) = recover(&core).await {
                tracing::debug!(%error, "abandoned turns are left for the next round");
            }
        }
    };
    tokio::join!(changes, recovery);
}

/// Ends the turns that dead processes were running, and offers the ones they had queued to this process.
pub(crate) async fn recover(core: &Core) -> Result<()> {
    let abandoned = core.store.abandoned().await?;
    let rounds = abandoned.into_iter().map(|Abandoned { session, agent_id, holder }| async move {
        if let Some(dead) = holder {
            core.write(&session, Command::Release(dead)).await?;
        }
        let wanted = core.adopts() && core.registry.find(&agent_id).is_some();
        if wanted || core.sessions.contains_key(&session) {
            core.router.send(RouterMsg::Session(session, Call::Sync)).await?;
        }
        Ok(())
    });
    futures::future::join_all(rounds).await.into_iter().collect()
}
