-- One write, whole. Its commit is sent with it, so a frozen node holds nobody up. The only lock that it waits for is that
-- of a caller with a quota, which another such write holds.
WITH nodes AS MATERIALIZED (
    SELECT $1::text IS NULL OR EXISTS (SELECT FROM callboard.living WHERE id = $1) AS leased,
           EXISTS (SELECT FROM callboard.living WHERE id = $2) AS revived,
           CASE WHEN $26::bigint IS NULL THEN true ELSE callboard.has_room(coalesce($7, ''), $26) END AS has_room
), claimed AS (
    -- The version covers the whole state that the command was checked against, and so the turn's epoch.
    SELECT key FROM callboard.sessions
    WHERE key = $3 AND version = $4 AND (SELECT leased AND NOT revived AND has_room FROM nodes)
    FOR UPDATE SKIP LOCKED
), updated AS (
    UPDATE callboard.sessions
    SET version = $9, last_activity_at = $10, holders = $11, state = $12, writer = $13, parked_until = $21,
        marks = $22, folder = $23, title = $24, load = $25,
        written_in = pg_current_xact_id(), other_in = CASE WHEN writer = $13 THEN other_in ELSE written_in END
    WHERE key = (SELECT key FROM claimed)
    RETURNING key
), created AS (
    INSERT INTO callboard.sessions
        (id, agent_id, principal, info, version, last_activity_at, holders, state, writer, written_in, parked_until,
         marks, folder, title, load)
    SELECT $5, $6, $7, $8, $9, $10, $11, $12, $13, pg_current_xact_id(), $21, $22, $23, $24, $25
    FROM nodes WHERE $3 IS NULL AND leased AND has_room
    ON CONFLICT (id) DO NOTHING
    RETURNING key
), saved AS (
    SELECT key FROM updated UNION ALL SELECT key FROM created
), entries AS (
    INSERT INTO callboard.journal (session, seq, at, turn, text_offset, event)
    SELECT * FROM saved, unnest($14::bigint[], $15::bigint[], $16::bytea[], $17::bigint[], $18::text[])
), turns AS (
    INSERT INTO callboard.finished_turns (session, id, record) SELECT * FROM saved, unnest($19::bytea[], $20::text[])
    ON CONFLICT (session, id) DO UPDATE SET record = excluded.record
), tallies AS (
    INSERT INTO callboard.usage (caller, agent_id, at, model, turns, input_tokens, output_tokens, cost_usd)
    SELECT coalesce($7, ''), $6, tally.*
    FROM saved, unnest($27::bigint[], $28::bytea[], $29::bigint[], $30::bigint[], $31::bigint[], $32::float8[]) AS tally
)
SELECT (SELECT key FROM saved), leased, revived, has_room FROM nodes
