-- Names are bytea, since text cannot hold a NUL. `agents`, `info`, `state`, `record` and `event` are JSON, in which a
-- NUL is escaped; they are not jsonb, which refuses that escape and reorders keys. Other columns repeat parts of them.

CREATE TABLE callboard.format (
    version int NOT NULL,
    -- The oldest format whose nodes can still work here. A migration that only adds leaves it alone.
    oldest  int NOT NULL
);
INSERT INTO callboard.format VALUES (0, 1);

CREATE TABLE callboard.nodes (
    id         text PRIMARY KEY,
    expires_at timestamptz NOT NULL,
    machine    text NOT NULL,
    -- NULL for a process that offers to run nothing, such as a single command.
    agents     text
);
CREATE VIEW callboard.living AS SELECT id, machine, agents FROM callboard.nodes WHERE expires_at > clock_timestamp();

CREATE TABLE callboard.sessions (
    key              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id               bytea NOT NULL UNIQUE,
    agent_id         bytea NOT NULL,
    principal        bytea,
    info             text NOT NULL,
    version          bigint NOT NULL,
    last_activity_at bigint NOT NULL,
    -- The nodes that hold its unfinished turns, with '' for nobody.
    holders          text[] NOT NULL,
    state            text NOT NULL,
    -- The latest write's node and transaction, and the latest transaction of any other node.
    writer           text NOT NULL,
    written_in       xid8 NOT NULL,
    other_in         xid8
);
CREATE INDEX sessions_by_activity ON callboard.sessions (last_activity_at, id);
CREATE INDEX sessions_by_principal ON callboard.sessions (principal, last_activity_at, id) WHERE principal IS NOT NULL;
CREATE INDEX sessions_by_write ON callboard.sessions (written_in);
CREATE INDEX sessions_busy ON callboard.sessions (key) WHERE holders <> '{}';

CREATE TABLE callboard.finished_turns (
    session bigint REFERENCES callboard.sessions ON DELETE CASCADE,
    id      bytea,
    record  text NOT NULL,
    PRIMARY KEY (session, id)
);

CREATE TABLE callboard.journal (
    session     bigint REFERENCES callboard.sessions ON DELETE CASCADE,
    seq         bigint,
    at          bigint NOT NULL,
    turn        bytea,
    text_offset bigint,
    event       text NOT NULL,
    PRIMARY KEY (session, seq)
);
CREATE INDEX journal_text ON callboard.journal (session, turn, text_offset) WHERE text_offset IS NOT NULL;
