-- A task says what all its runs have cost.
UPDATE tasks SET body = '{"cost_usd":' || (
    SELECT CAST(SUM(ROUND(CAST(run.body ->> 'cost_usd' AS DOUBLE PRECISION) * 1000000)) AS BIGINT) FROM receipts run
    WHERE run.workspace_id = tasks.workspace_id AND run.task_id = tasks.id
) || 'e-6,' || SUBSTR(body, 2)
WHERE EXISTS (SELECT 1 FROM receipts run WHERE run.workspace_id = tasks.workspace_id AND run.task_id = tasks.id);

-- What an open task's agent remembers. No command or route returns it.
CREATE TABLE conversations (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    task_id      TEXT NOT NULL,
    -- Whose it is, and the transcript's digest.
    body         TEXT NOT NULL,
    transcript   TEXT NOT NULL,
    PRIMARY KEY (workspace_id, task_id)
);

-- When each person last read the brief.
CREATE TABLE looks (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    actor        TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, actor)
);
