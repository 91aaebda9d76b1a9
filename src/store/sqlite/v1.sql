-- `state`, `info`, `record` and `event` are JSON. The other columns repeat parts of them, for the indexes.

CREATE TABLE sessions (
    key              INTEGER PRIMARY KEY,
    id               TEXT NOT NULL UNIQUE,
    agent_id         TEXT NOT NULL,
    principal        TEXT,
    last_activity_at INTEGER NOT NULL,
    -- The nodes that hold its unfinished turns, joined by commas, with '' for nobody. NULL if it has none.
    holders          TEXT,
    state            TEXT NOT NULL
) STRICT;
CREATE INDEX sessions_by_activity ON sessions (last_activity_at, id);
CREATE INDEX sessions_busy ON sessions (holders) WHERE holders IS NOT NULL;

-- Apart from the row that every write replaces, since metadata can be large.
CREATE TABLE session_info (
    session INTEGER PRIMARY KEY,
    info    TEXT NOT NULL
) STRICT;

CREATE TABLE finished_turns (
    session INTEGER NOT NULL,
    id      TEXT NOT NULL,
    record  TEXT NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE journal (
    -- The session's key in the high 32 bits and the entry's number in the low, so a session's entries lie together.
    place       INTEGER PRIMARY KEY,
    at          INTEGER NOT NULL,
    turn        TEXT,
    text_offset INTEGER,
    event       TEXT NOT NULL
) STRICT;
CREATE INDEX journal_text ON journal (place >> 32, turn, text_offset) WHERE text_offset IS NOT NULL;

-- The latest transactions, by which processes find each other's writes.
CREATE TABLE changes (
    position INTEGER PRIMARY KEY,
    -- A JSON array of the keys of the sessions that it changed.
    sessions TEXT NOT NULL
) STRICT;

-- Written and emptied to learn whether a full disk has room again.
CREATE TABLE probe (filler BLOB) STRICT;
