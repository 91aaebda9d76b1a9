//! Wakes the callers that watch a session in the store. A ring carries nothing: the woken caller reads again.

use std::sync::Arc;

use dashmap::DashMap;
use foldhash::fast::RandomState;
use tokio::sync::watch;

use crate::SessionId;

#[derive(Clone, Default)]
pub(crate) struct Bells(Arc<DashMap<SessionId, watch::Sender<()>, RandomState>>);

/// Hears every ring from its creation on, so listen first and read after.
pub(crate) struct Listener {
    bells: Bells,
    session: SessionId,
    rings: Option<watch::Receiver<()>>,
}

impl Bells {
    pub fn listen(&self, session: &SessionId) -> Listener {
        let rings = self.0.entry(session.clone()).or_default().subscribe();
        Listener { bells: self.clone(), session: session.clone(), rings: Some(rings) }
    }

    pub fn ring(&self, session: &SessionId) {
        if let Some(bell) = self.0.get(session) {
            bell.send_replace(());
        }
    }

    pub fn has_listeners(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn ring_all(&self) {
        self.0.iter().for_each(|bell| bell.send_replace(()));
    }
}

impl Listener {
    pub async fn rung(&mut self) {
        if let Some(rings) = &mut self.rings {
            // The sender lives as long as any listener does.
            let _ = rings.changed().await;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.rings = None;
        self.bells.0.remove_if(&self.session, |_, bell| bell.is_closed());
    }
}
