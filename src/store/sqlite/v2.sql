-- From this format on, a record may have fields and name features that its reader does not know.
--
-- In `holders`, a turn that is parked at a gate is 'parked', which comes last. Such sessions stay out of the index
-- that every process polls, and are found by their timeouts instead.

DROP INDEX sessions_busy;
CREATE INDEX sessions_busy ON sessions (holders) WHERE holders IS NOT NULL AND holders != 'parked';
CREATE INDEX sessions_parked ON sessions ((state ->> '$.open[0].acceptedAt') + (state ->> '$.open[0].timeoutMs'))
    WHERE holders LIKE '%parked';
