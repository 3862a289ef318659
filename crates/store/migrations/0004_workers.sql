CREATE TABLE workers (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    id           TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, id)
);

-- A step that has begun and is not yet on record, for another process to finish if this one dies.
CREATE TABLE unfinished (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    step         TEXT NOT NULL,
    task_id      TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, step, task_id)
);
