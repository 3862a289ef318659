CREATE VIRTUAL TABLE memory USING fts5 (
    workspace_id UNINDEXED, kind UNINDEXED, id UNINDEXED, task_id UNINDEXED, title, text,
    tokenize = 'porter unicode61'
);
