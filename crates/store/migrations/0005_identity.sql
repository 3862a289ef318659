-- A workspace is no longer known by its folder. This is its origin in a shared store, and otherwise its git folder.
-- A row of format 4 has its old folder here until its repository is first opened.
ALTER TABLE workspaces RENAME COLUMN root TO known_as;

-- Where its repository was last seen on this machine.
ALTER TABLE workspaces ADD COLUMN place TEXT;

-- The workspace that it could be mistaken for, such as the one that its folder was copied from.
ALTER TABLE workspaces ADD COLUMN predecessor TEXT;

-- The workspace that has its caps, its levels, its spend and its holds: itself, unless it has joined another.
ALTER TABLE workspaces ADD COLUMN main_id TEXT NOT NULL DEFAULT '';
UPDATE workspaces SET main_id = id;
CREATE INDEX workspaces_by_main ON workspaces (main_id);
