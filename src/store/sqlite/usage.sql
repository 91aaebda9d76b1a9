-- The usage record. It is no part of a format's number: a process that does not know it can leave it alone, so it is
-- kept even while such a process holds the format back.

CREATE TABLE IF NOT EXISTS usage (
    -- '' for a caller without a name, and for no model.
    caller        TEXT NOT NULL,
    -- The start of a second or, once the line is old, of an hour.
    at            INTEGER NOT NULL,
    agent_id      TEXT NOT NULL,
    model         TEXT NOT NULL,
    turns         INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost_usd      REAL NOT NULL,
    PRIMARY KEY (caller, at, agent_id, model)
) STRICT, WITHOUT ROWID;
