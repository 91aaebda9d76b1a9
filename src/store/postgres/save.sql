-- One write, whole. It waits for no lock, and its commit is sent with it, so a frozen node holds nobody up.
WITH nodes AS MATERIALIZED (
    SELECT $1::text IS NULL OR EXISTS (SELECT FROM callboard.living WHERE id = $1) AS leased,
           EXISTS (SELECT FROM callboard.living WHERE id = $2) AS revived
), claimed AS (
    -- The version covers the whole state that the command was checked against, and so the turn's epoch.
    SELECT key FROM callboard.sessions
    WHERE key = $3 AND version = $4 AND (SELECT leased AND NOT revived FROM nodes)
    FOR UPDATE SKIP LOCKED
), updated AS (
    UPDATE callboard.sessions
    SET version = $9, last_activity_at = $10, holders = $11, state = $12, writer = $13, parked_until = $21,
        marks = $22, folder = $23, title = $24,
        written_in = pg_current_xact_id(), other_in = CASE WHEN writer = $13 THEN other_in ELSE written_in END
    WHERE key = (SELECT key FROM claimed)
    RETURNING key
), created AS (
    INSERT INTO callboard.sessions
        (id, agent_id, principal, info, version, last_activity_at, holders, state, writer, written_in, parked_until,
         marks, folder, title)
    SELECT $5, $6, $7, $8, $9, $10, $11, $12, $13, pg_current_xact_id(), $21, $22, $23, $24
    FROM nodes WHERE $3 IS NULL AND leased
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
)
SELECT (SELECT key FROM saved), leased, revived FROM nodes
