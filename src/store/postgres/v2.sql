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

-- A session's children. JSON with a NUL cannot be taken apart, and a row of an index cannot be long.
CREATE FUNCTION callboard.parent(info text) RETURNS text LANGUAGE sql IMMUTABLE
    AS $$ SELECT left(replace(info, E'\\u0000', E'\\u0020')::json -> 'metadata' ->> 'parentSessionId', 64) $$;
CREATE INDEX sessions_by_parent ON callboard.sessions (callboard.parent(info)) WHERE strpos(info, '"parentSessionId"') > 0;

-- What the session's rows took when it was at the version `weighed`. Only retention asks, and so fills them in.
ALTER TABLE callboard.sessions ADD bytes bigint, ADD weighed bigint;

-- How many of its turns count against its owner's quota.
ALTER TABLE callboard.sessions ADD load int NOT NULL DEFAULT 0;
CREATE INDEX sessions_by_load ON callboard.sessions (coalesce(principal, '')) WHERE load > 0;
CREATE FUNCTION callboard.load_of(caller bytea) RETURNS bigint LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN (SELECT coalesce(sum(load), 0) FROM callboard.sessions
            WHERE coalesce(principal, '') = caller AND load > 0 AND holders <> '{}');
END $$;

-- One caller's turns are admitted one at a time. Each statement of a volatile function sees what was committed before
-- it began, so the count is of after the wait for the lock.
CREATE FUNCTION callboard.has_room(caller bytea, most bigint) RETURNS boolean LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1130458220, ('x' || left(encode(sha256(caller), 'hex'), 8))::bit(32)::int);
    RETURN callboard.load_of(caller) < most;
END $$;

-- The usage record. A write only adds lines, since writes that shared one would wait for each other's commits.
CREATE TABLE callboard.usage (
    -- Empty for a caller without a name, and for no model.
    caller        bytea NOT NULL,
    -- The start of a second or, once the line is old, of an hour.
    at            bigint NOT NULL,
    agent_id      bytea NOT NULL,
    model         bytea NOT NULL,
    turns         bigint NOT NULL,
    input_tokens  bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cost_usd      float8 NOT NULL,
    key           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);
CREATE INDEX usage_by_caller ON callboard.usage (caller, at) INCLUDE (cost_usd);
