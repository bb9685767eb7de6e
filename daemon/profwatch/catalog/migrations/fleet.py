"""What a host has yet to publish, and what a hub has heard from its hosts."""

SQL = """
-- Filled by a trigger, so that no crash loses a change. `serial` tells a later change from the one
-- that is being sent.
CREATE TABLE outbox (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    profile_id INTEGER NOT NULL UNIQUE REFERENCES profiles (id) ON DELETE CASCADE
);
CREATE TABLE outbox_destination (origin TEXT NOT NULL, destination TEXT, events INTEGER);
CREATE TRIGGER publish_changed AFTER UPDATE OF revision, path, root, labels, present ON profiles
WHEN NEW.result IS NOT NULL AND NEW.origin IN (SELECT origin FROM outbox_destination)
    AND (OLD.revision, OLD.path, OLD.root, OLD.labels, OLD.present)
    <> (NEW.revision, NEW.path, NEW.root, NEW.labels, NEW.present)
BEGIN INSERT OR REPLACE INTO outbox (profile_id) VALUES (NEW.id); END;

CREATE TABLE hosts (
    origin TEXT PRIMARY KEY,
    host TEXT,
    version TEXT,
    contact_at TEXT,
    interval_s REAL,
    waiting INTEGER
);

-- It outlives the profile, so that what has been pruned is not collected again.
CREATE TABLE bundles (
    origin TEXT NOT NULL,
    uid TEXT NOT NULL,
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    with_events INTEGER NOT NULL,
    refusal TEXT,
    collected_at TEXT NOT NULL,
    PRIMARY KEY (origin, source, uid)
);
CREATE INDEX bundles_refused ON bundles (origin) WHERE refusal IS NOT NULL;
"""
