-- Fills the new tables from what format 1 holds.

INSERT INTO queue (workspace_id, task_id, urgency, seq, started)
SELECT workspace_id, id, 2, seq, 0 FROM tasks WHERE status = 'queued' AND body ->> 'kind' = 'task';

WITH RECURSIVE lineage (workspace_id, task_id, node_id) AS (
    SELECT workspace_id, id, id FROM tasks WHERE body ->> 'kind' = 'task'
    UNION ALL
    SELECT lineage.workspace_id, lineage.task_id, node.task_id FROM lineage
    JOIN tasks node ON node.workspace_id = lineage.workspace_id AND node.id = lineage.node_id
    WHERE node.task_id IS NOT NULL
)
INSERT INTO waits (workspace_id, task_id, first_id)
SELECT DISTINCT lineage.workspace_id, lineage.task_id, first.value FROM lineage
JOIN tasks node ON node.workspace_id = lineage.workspace_id AND node.id = lineage.node_id,
json_each(node.body, '$.depends_on') first;

INSERT INTO evidence (workspace_id, run_id, outcome, agent, capability, level, seq)
SELECT run.workspace_id, run.id, 'violation', run.body ->> 'agent', run.body ->> 'capability', 'supervised', run.seq
FROM receipts run
WHERE EXISTS (SELECT 1 FROM json_each(run.body, '$.denials') WHERE value ->> 'kind' IN ('tool', 'path'));

INSERT INTO evidence (workspace_id, run_id, outcome, agent, capability, level, seq)
SELECT run.workspace_id, run.id, REPLACE(verdict.status, 'approved', 'accepted'),
       run.body ->> 'agent', run.body ->> 'capability', 'supervised', verdict.seq
FROM decisions verdict
JOIN receipts run ON run.workspace_id = verdict.workspace_id AND run.id = verdict.body ->> 'run_id'
WHERE verdict.body ->> 'kind' = 'approval' AND verdict.status IN ('approved', 'revised', 'rejected')
  AND NOT EXISTS (SELECT 1 FROM evidence WHERE workspace_id = run.workspace_id AND run_id = run.id);
