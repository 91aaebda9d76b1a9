-- From this format on, a record may have fields and name features that its reader does not know. Nodes of format 1
-- still work with these tables, so `oldest` is raised later, once the last of them has gone.

ALTER TABLE callboard.nodes ADD format int NOT NULL DEFAULT 1;

-- When the timeout of a turn that is parked at a gate fires. Such a turn is not in `holders`.
ALTER TABLE callboard.sessions ADD parked_until bigint;
CREATE INDEX sessions_parked ON callboard.sessions (parked_until) WHERE parked_until IS NOT NULL;

-- What lists are filtered by, as `Listing` describes it. The indexes have it all, so a search reads no record but those
-- that it finds. Bit 64 of `marks` is set while a notice is owed. A node of format 1 would not keep `marks` true, so it
-- stays NULL until they have gone, and is then filled in by the next write or list.
ALTER TABLE callboard.sessions ADD marks int, ADD folder bytea, ADD title bytea;
DROP INDEX callboard.sessions_by_activity, callboard.sessions_by_principal;
CREATE INDEX sessions_by_activity ON callboard.sessions (last_activity_at, id) INCLUDE (marks, agent_id, folder, title);
CREATE INDEX sessions_by_principal ON callboard.sessions (principal, last_activity_at, id)
    INCLUDE (marks, agent_id, folder, title) WHERE principal IS NOT NULL;
CREATE INDEX sessions_owing ON callboard.sessions (last_activity_at) WHERE marks & 64 <> 0;
