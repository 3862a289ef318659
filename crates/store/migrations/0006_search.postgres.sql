-- As in SQLite, entries have an order, and a path or a dotted name is several words.
ALTER TABLE memory
    DROP COLUMN words,
    ADD COLUMN rowid BIGINT GENERATED ALWAYS AS IDENTITY,
    ADD COLUMN words tsvector GENERATED ALWAYS AS (
        to_tsvector('english', translate(title || ' ' || left(text, 100000), '/.-@:<>&', '        '))
    ) STORED;
CREATE INDEX memory_by_word ON memory USING gin (words);
CREATE INDEX memory_in_order ON memory (workspace_id, rowid);
