-- From this format on, a record may have fields and name features that its reader does not know.
--
-- In `holders`, a turn that is parked at a gate is 'parked', which comes last. Such sessions stay out of the index
-- that every process polls, and are found by their timeouts instead.

DROP INDEX sessions_busy;
CREATE INDEX sessions_busy ON sessions (holders) WHERE holders IS NOT NULL AND holders != 'parked';
CREATE INDEX sessions_parked ON sessions ((state ->> '$.open[0].acceptedAt') + (state ->> '$.open[0].timeoutMs'))
    WHERE holders LIKE '%parked';

-- What lists are filtered by, as `Listing` describes it. The index has it all, so a search reads no record but those
-- that it finds. `marks` is NULL where nothing is known, and its bit 64 is set while a notice is owed.

ALTER TABLE sessions ADD marks INTEGER;
ALTER TABLE sessions ADD folder TEXT;
ALTER TABLE sessions ADD title TEXT;
DROP INDEX sessions_by_activity;
CREATE INDEX sessions_by_activity ON sessions (last_activity_at, id, marks, agent_id, principal, folder, title);
CREATE INDEX sessions_owing ON sessions (last_activity_at) WHERE marks & 64 != 0;

-- A session's children. A damaged record must not keep the index from being made.

CREATE INDEX sessions_by_parent ON session_info (iif(json_valid(info), info ->> '$.metadata.parentSessionId', NULL))
    WHERE instr(info, '"parentSessionId"');
