-- The content of each file that came with a task. The task's record describes it.
CREATE TABLE attachments (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    task_id      TEXT NOT NULL,
    name         TEXT NOT NULL,
    content      BYTEA NOT NULL,
    PRIMARY KEY (workspace_id, task_id, name)
);
