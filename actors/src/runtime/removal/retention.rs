//! The supervised task that prunes by itself. It keeps nothing, so any number of processes on a store may run one.

use std::{sync::Arc, time::Duration};

use super::{
    Runtime,
    prune::{Over, Pass},
};
use crate::{Reason, Result, Retention, kernel::store::Reclaim, supervision::Daemon};

/// The wait between two passes. Under an age of less than twice this, it is half of that age.
const PERIOD: Duration = Duration::from_secs(30);
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
/// However full the store is, a caller gets this long to fetch an answer.
const YOUNGEST: Duration = Duration::from_secs(5);

pub(in crate::runtime) fn start(Runtime { kernel, catalog }: &Runtime, retention: Retention) {
    if retention == Retention::default() {
        return;
    }
    let period = retention.max_age().map_or(PERIOD, |age| (age / 2).clamp(SHORTEST_PERIOD, PERIOD));
    // Between passes, the task must not keep its runtime alive.
    let weak = Arc::downgrade(catalog);
    let keep = move || {
        let catalog = weak.clone();
        async move {
            let runtime =
                || catalog.upgrade().and_then(|it| Some(Runtime { kernel: it.kernel.upgrade().ok()?, catalog: it }));
            let mut is_dirty = false;
            while let Some(runtime) = runtime() {
                let wait = match enforce(&runtime, retention, &mut is_dirty).await {
                    Ok(true) => period,
                    Ok(false) => period.min(YOUNGEST),
                    Err(error) if error.is(Reason::ShuttingDown) => break,
                    Err(error) => {
                        tracing::warn!(%error, reason = error.reason(), "old sessions could not be removed yet");
                        period
                    }
                };
                drop(runtime);
                tokio::time::sleep(wait).await;
            }
            std::future::pending().await
        }
    };
    catalog.sweeper.get_or_init(|| kernel.supervise("retention", Daemon::new(keep)));
}

/// Says whether the store was within its size. `is_dirty` holds from a removal until its space has been given back.
async fn enforce(runtime: &Runtime, retention: Retention, is_dirty: &mut bool) -> Result<bool> {
    let mut sweep = async |age, over| {
        let mut pass = Pass::new(runtime, age, false);
        let swept = pass.sweep(over).await;
        if !pass.pruned.removed.is_empty() {
            tracing::info!(sessions = pass.pruned.removed.len(), "old sessions were removed");
        }
        *is_dirty |= swept.is_err() || !pass.pruned.removed.is_empty();
        swept
    };
    if let Some(age) = retention.max_age() {
        sweep(age, None).await?;
    }
    let over = match retention.max_bytes {
        Some(most) => Some(Over::measure(runtime, most).await?).filter(|over| over.by > 0),
        None => None,
    };
    if over.is_some() {
        sweep(YOUNGEST, over).await?;
    }
    if *is_dirty {
        runtime.kernel.fold_usage().await?;
        runtime.kernel.reclaim(Reclaim::Unasked).await?.inspect(|warning| tracing::warn!("{warning}"));
        *is_dirty = false;
    }
    Ok(over.is_none())
}
