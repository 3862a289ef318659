-- These take the place of files in $REEVE_HOME, which other machines cannot see.

CREATE TABLE transcripts (
    workspace_id TEXT NOT NULL,
    run_id       TEXT NOT NULL,
    -- How many bytes the transcript has, this piece included.
    ends_at      BIGINT NOT NULL,
    piece        BYTEA NOT NULL,
    PRIMARY KEY (workspace_id, run_id, ends_at)
);

-- One row a process that holds locks. Its number is never used again, so it fences.
CREATE TABLE leases (
    number     BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    expires_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE locks (
    workspace_id TEXT NOT NULL,
    name         TEXT NOT NULL,
    lease        BIGINT NOT NULL REFERENCES leases ON DELETE CASCADE,
    -- The run that its holder is asked to stop.
    stop         TEXT,
    PRIMARY KEY (workspace_id, name)
);
CREATE INDEX locks_by_lease ON locks (lease);

-- The advisory lock that a lease's own connection holds for as long as it is open.
CREATE FUNCTION lease_key(number bigint) RETURNS bigint LANGUAGE sql STABLE
    RETURN ('leases'::regclass::oid::bigint << 31) # number;

-- Fails unless the lease stands, and keeps it from being taken away before the transaction ends.
CREATE FUNCTION require_lease(wanted bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM leases WHERE number = wanted FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'lease % is lost', wanted USING ERRCODE = 'RV001';
    END IF;
END $$;
