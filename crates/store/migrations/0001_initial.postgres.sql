CREATE TABLE memory (
    workspace_id TEXT NOT NULL,
    kind         TEXT NOT NULL,
    id           TEXT NOT NULL,
    task_id      TEXT NOT NULL,
    title        TEXT NOT NULL,
    text         TEXT NOT NULL,
    -- A tsvector holds at most a megabyte.
    words        tsvector GENERATED ALWAYS AS (to_tsvector('english', title || ' ' || left(text, 100000))) STORED
);
CREATE INDEX memory_by_word ON memory USING gin (words);

-- SQLite reads JSON straight from text. With these PostgreSQL does too, so that the two share their
-- queries. Its own operators refuse a document that has a NUL anywhere.
CREATE FUNCTION json_field(text, text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN replace($1, E'\\u0000', E'\\ufffd')::json ->> $2;
CREATE OPERATOR -> (LEFTARG = text, RIGHTARG = text, FUNCTION = json_field);
CREATE OPERATOR ->> (LEFTARG = text, RIGHTARG = text, FUNCTION = json_field);
CREATE FUNCTION json_each(text) RETURNS TABLE (value text) LANGUAGE sql IMMUTABLE ROWS 10
    AS 'SELECT json_array_elements_text($1::json)';
