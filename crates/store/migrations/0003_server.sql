CREATE INDEX tasks_that_hold_work ON tasks (workspace_id, task_id, seq) WHERE task_id IS NULL AND body ->> 'kind' <> 'task';
CREATE INDEX events_by_kind ON events (workspace_id, kind, seq);

CREATE TABLE tokens (
    name   TEXT PRIMARY KEY,
    sha256 TEXT NOT NULL UNIQUE,
    body   TEXT NOT NULL
);

CREATE TABLE schedules (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    name         TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, name)
);

-- The audit log is the webhook's outbox. This is how far it has been delivered.
ALTER TABLE workspaces ADD COLUMN outbox TEXT;

-- A provider's account is shared by every workspace, and so is its pause.
CREATE TABLE pauses (
    provider TEXT PRIMARY KEY,
    body     TEXT NOT NULL
);
