//! Taking in a session from another store, with its journal's numbers and times as they are.

use std::sync::Arc;

use callboard_actors::store::{Applied, Session, Store, TurnRecord, failure};

use super::{
    PostgresStore,
    database::{DEADLINE, within},
    fault::Outcome,
    query::SETTINGS,
    rows::{self, Guard, Saved, Stored},
};
use crate::{Error, Event, Result};

/// Journal entries in memory at a time. One can hold a prompt with all its attachments.
const PAGE: usize = 64;

impl PostgresStore {
    /// Stores `session` in one transaction. `earlier` is a copy of it that is already here, and is extended.
    pub(in crate::store) async fn import(
        &self,
        source: &dyn Store,
        session: &Session,
        earlier: Option<&Session>,
    ) -> Result<()> {
        self.shared.run(self.try_import(source, session, earlier)).await
    }

    async fn try_import(&self, source: &dyn Store, session: &Session, earlier: Option<&Session>) -> Outcome<()> {
        let (id, shared) = (&session.info.id, &self.shared);
        let changed = || failure(format!("session {id} changed while it was being copied; run the copy again"));
        let stored = if earlier.is_some() { rows::load(&shared.db, id, None).await?.0 } else { None };
        let mut row = stored.zip(earlier).map(|(Stored { key, .. }, earlier)| (key, earlier.state.version));
        let mut seq = earlier.filter(|_| row.is_some()).map_or(0, |earlier| earlier.state.seq);

        let mut client = shared.db.client().await?;
        let transaction = within(DEADLINE, async {
            let transaction = tokio_postgres::Client::transaction(&mut client).await?;
            transaction.batch_execute(SETTINGS).await?;
            Ok(transaction)
        })
        .await?;
        loop {
            let mut entries = source.journal(id, seq, PAGE).await?;
            entries.retain(|entry| entry.seq <= session.state.seq);
            seq = match entries.last() {
                Some(last) => last.seq,
                None if seq == session.state.seq => seq,
                None => return Err(changed().into()),
            };
            let mut finished = Vec::new();
            for entry in entries.iter().filter(|entry| matches!(entry.event, Event::Finished(_))) {
                let turn = entry.request_id.as_ref().ok_or_else(|| Error::internal("an outcome has no turn"))?;
                // An answer that was saved late ends its turn a second time.
                finished.retain(|known: &Arc<TurnRecord>| known.id != *turn);
                finished.push(source.finished_turn(id, turn).await?.ok_or_else(changed)?.into());
            }
            let page = Applied {
                created: row.is_none(),
                changed: true,
                entries,
                finished,
                ..Applied::nothing(session.clone())
            };
            let guard = Guard { row, living: None, dead: None };
            let Saved::As(key) = within(DEADLINE, rows::save(&transaction, shared, guard, &page)).await? else {
                return Err(changed().into());
            };
            if seq == session.state.seq {
                return within(DEADLINE, async { Ok(transaction.commit().await?) }).await;
            }
            row = Some((key, session.state.version));
        }
    }
}
