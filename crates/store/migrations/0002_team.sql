-- The levels of autonomy that are set.
ALTER TABLE workspaces ADD COLUMN autonomy TEXT NOT NULL DEFAULT '[]';

CREATE INDEX tasks_by_parent_and_status ON tasks (workspace_id, task_id, status);

-- One row a queued task that can run, so that the scheduler reads nothing else.
CREATE TABLE queue (
    workspace_id TEXT NOT NULL,
    task_id      TEXT NOT NULL,
    -- 0 is the most urgent.
    urgency      BIGINT NOT NULL,
    seq          BIGINT NOT NULL,
    -- 1 if it runs with no session.
    started      BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, task_id),
    FOREIGN KEY (workspace_id, task_id) REFERENCES tasks (workspace_id, id)
);
CREATE INDEX queue_in_order ON queue (workspace_id, urgency, seq);
CREATE INDEX queue_of_started ON queue (workspace_id, started, urgency, seq);

-- What a task waits for: all that it, or anything above it, comes after. That never changes.
CREATE TABLE waits (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    task_id      TEXT NOT NULL,
    first_id     TEXT NOT NULL,
    PRIMARY KEY (workspace_id, task_id, first_id)
);
CREATE INDEX waits_by_first ON waits (workspace_id, first_id);

-- What became of each run, which trust is earned from.
CREATE TABLE evidence (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    run_id       TEXT NOT NULL,
    outcome      TEXT NOT NULL,
    agent        TEXT NOT NULL,
    capability   TEXT NOT NULL,
    level        TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, run_id, outcome)
);
CREATE INDEX evidence_in_order ON evidence (workspace_id, agent, capability, seq);

-- The operator's corrections, which the router learns from.
CREATE TABLE lessons (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    task_id      TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, task_id)
);
