-- From this format on, a record may have fields and name features that its reader does not know. Nodes of format 1
-- still work with these tables, so `oldest` is raised later, once the last of them has gone.

ALTER TABLE callboard.nodes ADD format int NOT NULL DEFAULT 1;

-- When the timeout of a turn that is parked at a gate fires. Such a turn is not in `holders`.
ALTER TABLE callboard.sessions ADD parked_until bigint;
CREATE INDEX sessions_parked ON callboard.sessions (parked_until) WHERE parked_until IS NOT NULL;
