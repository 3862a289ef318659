-- The issue or the imported row that each task was made from, so that none makes a second task.
CREATE TABLE sources (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    source       TEXT NOT NULL,
    task_id      TEXT NOT NULL,
    PRIMARY KEY (workspace_id, source)
);
