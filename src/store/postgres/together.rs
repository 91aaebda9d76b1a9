//! The streamed events of many turns, in one statement.

use callboard_actors::store::{Applied, Command, Session, apply};

use super::{
    Shared,
    fault::Outcome,
    query::{Params, Query},
    rows::{Journal, Stored},
};
use crate::{
    Result, SessionId,
    store::{encode, int},
};

/// As `save.sql`, for writes that change nothing but the state and the journal.
const SAVE: &str = "
    WITH wanted AS (
        SELECT * FROM unnest($2::bigint[], $3::bigint[], $4::bigint[], $5::text[]) AS wanted (key, version, at, state)
    ), claimed AS (
        SELECT key FROM callboard.sessions JOIN wanted USING (key, version)
        WHERE key = ANY ($2) AND EXISTS (SELECT FROM callboard.living WHERE id = $1)
        FOR UPDATE OF sessions SKIP LOCKED
    ), updated AS (
        UPDATE callboard.sessions
        SET version = wanted.version + 1, last_activity_at = wanted.at, state = wanted.state, writer = $1,
            written_in = pg_current_xact_id(), other_in = CASE WHEN writer = $1 THEN other_in ELSE written_in END
        FROM wanted JOIN claimed USING (key) WHERE sessions.key = wanted.key AND sessions.key = ANY ($2)
        RETURNING sessions.key
    ), entries AS (
        INSERT INTO callboard.journal (session, seq, at, turn, text_offset, event)
        SELECT * FROM unnest($6::bigint[], $7::bigint[], $8::bigint[], $9::bytea[], $10::bigint[], $11::text[]) AS entry (key)
        WHERE key IN (SELECT key FROM updated)
    )
    SELECT ARRAY(SELECT key FROM updated ORDER BY key)";

impl Shared {
    pub(super) async fn write_together(&self, writes: Vec<(SessionId, Command)>) -> Vec<Option<Applied>> {
        let prepared: Vec<_> = writes.into_iter().map(|(id, command)| self.prepare(&id, command)).collect();
        let ready: Vec<_> = prepared.iter().flatten().collect();
        if ready.is_empty() || !self.lease.is_valid() {
            return Vec::new();
        }
        let Ok(saved) = self.save(&ready).await else {
            ready.iter().for_each(|(_, applied)| self.feed.may_have_written(&applied.session.info.id));
            return Vec::new();
        };
        let keep = |(key, applied): (i64, Applied)| {
            saved.binary_search(&key).ok()?;
            self.remember(Stored { key, session: applied.session.clone() });
            self.tell_of(&applied.session, None);
            Some(applied)
        };
        prepared.into_iter().map(|write| write.and_then(keep)).collect()
    }

    /// What `command` does to the session as this node left it, if that is no more than [`SAVE`] writes.
    fn prepare(&self, id: &SessionId, command: Command) -> Option<(i64, Applied)> {
        let Stored { key, session } = self.held.get(id)?;
        let columns = |session: &Session| (session.listing(), session.state.open.len());
        let before = columns(&session);
        let applied = apply(id, Some(session), None, command, &self.node, self.lease.now()).ok()?;
        let is_plain = applied.tallies.is_empty() && applied.finished.is_empty() && columns(&applied.session) == before;
        (applied.changed && is_plain).then_some((key, applied))
    }

    /// Gives the keys of the sessions that nobody else had written to, in order.
    async fn save(&self, writes: &[&(i64, Applied)]) -> Outcome<Vec<i64>> {
        let states = || writes.iter().map(|(_, applied)| &applied.session.state);
        let keys: Vec<_> = writes.iter().map(|(key, _)| *key).collect();
        let versions: Vec<_> = states().map(|state| int(state.version - 1)).collect();
        let active_at: Vec<_> = states().map(|state| int(state.last_activity_at)).collect();
        let encoded = states().map(encode).collect::<Result<Vec<_>>>()?;
        let owners: Vec<_> = writes.iter().flat_map(|(key, applied)| applied.entries.iter().map(|_| *key)).collect();
        let Journal { seqs, times, turns, offsets, events } =
            Journal::of(writes.iter().flat_map(|(_, applied)| &applied.entries))?;
        let params: Params = &[
            &self.node.as_str(),
            &keys,
            &versions,
            &active_at,
            &encoded,
            &owners,
            &seqs,
            &times,
            &turns,
            &offsets,
            &events,
        ];
        Ok(self.db.row(SAVE, params).await?.try_get(0)?)
    }
}
