//! The SQL that finds sessions by their listings.

use callboard_actors::store::{Filter, Listing, Session};

use super::{
    Shared,
    fault::Outcome,
    query::{Params, Query},
    rows::session_at,
};
use crate::store::int;

impl Shared {
    pub(super) async fn list(&self, filter: &Filter) -> Outcome<Vec<Session>> {
        // The caller's test is in the text, so that each form has a plan of its own, with its own index. The inner query
        // names only what that index holds.
        let whose = if filter.principal.is_some() { "principal = $4" } else { "$4::bytea IS NULL" };
        let sql = format!(
            "SELECT info, state, marks IS NULL FROM callboard.sessions WHERE id = ANY(ARRAY(
                 SELECT id FROM callboard.sessions
                 WHERE (last_activity_at, id) < ($1, $2) AND ($3::bytea IS NULL OR agent_id = $3) AND {whose}
                   AND ($6::bytea IS NULL OR substr(id, length(id) - length($6) + 1) = $6)
                   AND (marks IS NULL OR marks & $7 = $8 AND position($9 IN folder) = 1 AND position($10 IN title) > 0)
                 ORDER BY last_activity_at DESC, id DESC LIMIT $5))
             ORDER BY last_activity_at DESC, id DESC"
        );
        let (at, id) = filter.before.as_ref().map_or((i64::MAX, ""), |(at, id)| (int(*at), id.as_str()));
        let [agent, principal, id_end] =
            [&filter.agent_id, &filter.principal, &filter.id_end].map(|name| name.as_deref().map(str::as_bytes));
        let (mask, Listing { marks, folder, title }) = filter.wanted();
        #[rustfmt::skip]
        let params: Params = &[
            &at, &id.as_bytes(), &agent, &principal, &int(filter.limit),
            &id_end, &mask, &marks, &folder.as_bytes(), &title.as_bytes(),
        ];
        let rows = self.db.rows(&sql, params).await?;
        let sessions = rows.iter().map(session_at).collect::<Outcome<Vec<_>>>()?;
        let unlisted: Vec<_> = sessions.iter().zip(&rows).filter(|(_, row)| row.get(2)).map(|(one, _)| one).collect();
        if !unlisted.is_empty()
            && !self.is_format_1()
            && let Err(fault) = self.index(&unlisted).await
        {
            tracing::debug!(?fault, "sessions of an older format stay out of the index");
        }
        Ok(sessions)
    }

    /// Stores the listings of `sessions`, for those that nobody has written since they were read.
    async fn index(&self, sessions: &[&Session]) -> Outcome<()> {
        let sql = "UPDATE callboard.sessions AS old SET marks = new.marks, folder = new.folder, title = new.title
                   FROM unnest($1::bytea[], $2::bigint[], $3::int[], $4::bytea[], $5::bytea[])
                       AS new (id, version, marks, folder, title)
                   WHERE old.id = new.id AND old.version = new.version";
        let ids: Vec<_> = sessions.iter().map(|session| session.info.id.as_str().as_bytes()).collect();
        let versions: Vec<_> = sessions.iter().map(|session| int(session.state.version)).collect();
        let listings: Vec<_> = sessions.iter().map(|session| session.listing()).collect();
        let marks: Vec<_> = listings.iter().map(|listing| listing.marks).collect();
        let folders: Vec<_> = listings.iter().map(|listing| listing.folder.as_bytes()).collect();
        let titles: Vec<_> = listings.iter().map(|listing| listing.title.as_bytes()).collect();
        self.db.rows(sql, &[&ids, &versions, &marks, &folders, &titles]).await.map(drop)
    }

    pub(super) async fn owing(&self, limit: usize) -> Outcome<Vec<Session>> {
        // 64 is the mark of a session that owes a notice. Written out, it matches the partial index of `v2.sql`.
        let sql =
            "SELECT info, state FROM callboard.sessions WHERE marks & 64 <> 0 ORDER BY last_activity_at DESC LIMIT $1";
        self.db.rows(sql, &[&int(limit)]).await?.iter().map(session_at).collect()
    }
}
