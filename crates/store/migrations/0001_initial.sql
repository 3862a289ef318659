-- Each record is JSON in `body`; the other columns are copies, for look-ups. A record's `seq` is
-- the workspace's audit position when it was made, which orders lists without a database sequence.

CREATE TABLE workspaces (
    id        TEXT PRIMARY KEY,
    root      TEXT NOT NULL UNIQUE,
    head_seq  BIGINT NOT NULL,
    head_hash TEXT NOT NULL,
    -- The files of .reeve/ as the operator last trusted them.
    trusted   TEXT,
    budget    TEXT NOT NULL DEFAULT '{}'
);

CREATE TABLE events (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    seq          BIGINT NOT NULL,
    kind         TEXT NOT NULL,
    run_id       TEXT,
    body         TEXT NOT NULL,
    hash         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, seq)
);
CREATE INDEX events_by_run ON events (workspace_id, run_id, seq);

CREATE TABLE tasks (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    id           TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    -- Its parent in the work tree.
    task_id      TEXT,
    status       TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, id)
);
CREATE UNIQUE INDEX tasks_in_order ON tasks (workspace_id, seq);
CREATE INDEX tasks_by_status ON tasks (workspace_id, status, seq);
CREATE INDEX tasks_by_parent ON tasks (workspace_id, task_id, seq);

CREATE TABLE sessions (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    id           TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    -- Always null: a session belongs to no one task.
    task_id      TEXT,
    status       TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, id)
);
CREATE UNIQUE INDEX sessions_in_order ON sessions (workspace_id, seq);
CREATE INDEX sessions_by_status ON sessions (workspace_id, status, seq);

CREATE TABLE receipts (
    workspace_id TEXT NOT NULL,
    id           TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    task_id      TEXT NOT NULL,
    status       TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, id),
    FOREIGN KEY (workspace_id, task_id) REFERENCES tasks (workspace_id, id)
);
CREATE UNIQUE INDEX receipts_in_order ON receipts (workspace_id, seq);
CREATE INDEX receipts_by_status ON receipts (workspace_id, status, seq);
CREATE INDEX receipts_by_task ON receipts (workspace_id, task_id, seq);
CREATE UNIQUE INDEX one_live_run_a_task ON receipts (workspace_id, task_id) WHERE status = 'running';

CREATE TABLE decisions (
    workspace_id TEXT NOT NULL,
    id           TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    task_id      TEXT NOT NULL,
    status       TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, id),
    FOREIGN KEY (workspace_id, task_id) REFERENCES tasks (workspace_id, id)
);
CREATE UNIQUE INDEX decisions_in_order ON decisions (workspace_id, seq);
CREATE INDEX decisions_by_status ON decisions (workspace_id, status, seq);
CREATE INDEX decisions_by_task ON decisions (workspace_id, task_id, seq);

CREATE TABLE artifacts (
    workspace_id TEXT NOT NULL,
    id           TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    task_id      TEXT NOT NULL,
    -- An artifact has no status; this holds its kind.
    status       TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, id),
    FOREIGN KEY (workspace_id, task_id) REFERENCES tasks (workspace_id, id)
);
CREATE UNIQUE INDEX artifacts_in_order ON artifacts (workspace_id, seq);
CREATE INDEX artifacts_by_task ON artifacts (workspace_id, task_id, seq);

CREATE TABLE contents (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    sha256       TEXT NOT NULL,
    content      BYTEA NOT NULL,
    PRIMARY KEY (workspace_id, sha256)
);

-- One row a live run. A request is reserved here before it is sent, so a crash never leaves one unbooked.
CREATE TABLE holds (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    run_id       TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, run_id)
);

-- The ledger: one row a settled request.
CREATE TABLE charges (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    run_id       TEXT NOT NULL,
    id           TEXT NOT NULL,
    at_ms        BIGINT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, run_id, id)
);

-- The ledger's totals, so that checking a cap does not read a month of requests. Each request is in
-- two rows: that of its slot, a quarter of an hour, and that of the 96 slots of its day in UTC.
CREATE TABLE spend (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    width        BIGINT NOT NULL,
    -- The first slot that the row covers.
    slot         BIGINT NOT NULL,
    agent        TEXT NOT NULL,
    capability   TEXT NOT NULL,
    model        TEXT NOT NULL,
    -- Empty outside a session.
    session_id   TEXT NOT NULL,
    micros       BIGINT NOT NULL,
    -- The part of `micros` whose usage never arrived.
    estimated    BIGINT NOT NULL,
    tokens       BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, width, slot, agent, capability, model, session_id)
);
CREATE INDEX spend_by_session ON spend (workspace_id, session_id, width, micros);

-- What each successful run cost, which estimates learn from.
CREATE TABLE samples (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    agent        TEXT NOT NULL,
    capability   TEXT NOT NULL,
    model        TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    micros       BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, agent, capability, model, seq)
);
