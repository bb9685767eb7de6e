"""Profiles and their queue, files, problems, jobs and artifacts."""

_COUNT_NEW = """
    INSERT INTO tallies SELECT NEW.root, NEW.status, 0, 0
        WHERE NOT EXISTS (SELECT 1 FROM tallies WHERE root = NEW.root AND status = NEW.status);
    UPDATE tallies SET profiles = profiles + 1, bytes = bytes + coalesce(NEW.source_bytes, 0)
        WHERE root = NEW.root AND status = NEW.status AND NEW.present;
"""
_DISCOUNT_OLD = """
    UPDATE tallies SET profiles = profiles - 1, bytes = bytes - coalesce(OLD.source_bytes, 0)
        WHERE root = OLD.root AND status = OLD.status AND OLD.present;
"""

SQL = f"""
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT,
    status TEXT NOT NULL DEFAULT 'collecting' CHECK (status IN ('collecting', 'done')),
    revision INTEGER NOT NULL DEFAULT 0,
    world_size INTEGER,
    ranks_present INTEGER,
    missing_ranks TEXT,
    started_ns INTEGER
);

CREATE TABLE profiles (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL,
    root TEXT NOT NULL,
    labels TEXT NOT NULL DEFAULT '{{}}',
    path TEXT NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN
        ('collecting', 'queued', 'parsing', 'done', 'partial', 'unsupported', 'failed')),
    waiting_for TEXT,
    result TEXT CHECK (result IN ('done', 'partial', 'unsupported', 'failed')),
    host TEXT,
    rank INTEGER,
    job_id INTEGER REFERENCES jobs (id) ON DELETE SET NULL,
    clock TEXT,
    started_ns INTEGER,
    ended_ns INTEGER,
    event_count INTEGER,
    source_bytes INTEGER,
    seen_at TEXT,
    parsed_at TEXT,
    revision INTEGER NOT NULL DEFAULT 0,
    present INTEGER NOT NULL DEFAULT 1,
    metadata TEXT NOT NULL DEFAULT '{{}}',
    raw_path BLOB,
    folder TEXT,
    digest TEXT,
    readers TEXT,
    stamp TEXT,
    volume TEXT,
    inode TEXT,
    anchors TEXT NOT NULL DEFAULT '[]',
    marks TEXT NOT NULL DEFAULT '{{}}',
    modified_ns INTEGER,
    changed_ns INTEGER,
    priority INTEGER NOT NULL DEFAULT 0,
    queued_ns INTEGER,
    not_before_ns INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX profiles_present ON profiles (raw_path, origin) WHERE present;
CREATE INDEX profiles_path ON profiles (path);
CREATE INDEX profiles_inode ON profiles (inode);
CREATE INDEX profiles_job ON profiles (job_id);
CREATE INDEX profiles_status ON profiles (status, queued_ns);
CREATE INDEX profiles_queue ON profiles (status, priority, modified_ns);

CREATE TABLE tallies (
    root TEXT NOT NULL,
    status TEXT NOT NULL,
    profiles INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (root, status)
);
CREATE TRIGGER tally_insert AFTER INSERT ON profiles BEGIN {_COUNT_NEW} END;
CREATE TRIGGER tally_delete AFTER DELETE ON profiles BEGIN {_DISCOUNT_OLD} END;
CREATE TRIGGER tally_update AFTER UPDATE OF root, status, present, source_bytes ON profiles
BEGIN {_DISCOUNT_OLD} {_COUNT_NEW} END;

CREATE TABLE roots (
    path TEXT PRIMARY KEY,
    watch TEXT,
    up INTEGER NOT NULL,
    problem TEXT,
    swept_at TEXT,
    skipped TEXT NOT NULL DEFAULT '[]'
);

CREATE TABLE files (
    profile_id INTEGER NOT NULL REFERENCES profiles (id) ON DELETE CASCADE,
    path TEXT NOT NULL,
    size INTEGER NOT NULL,
    reader TEXT,
    reads INTEGER NOT NULL
);
CREATE INDEX files_profile ON files (profile_id);

CREATE TABLE problems (
    profile_id INTEGER NOT NULL REFERENCES profiles (id) ON DELETE CASCADE,
    severity TEXT NOT NULL CHECK (severity IN ('info', 'warning', 'error')),
    code TEXT NOT NULL,
    file TEXT,
    message TEXT NOT NULL,
    later_round INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX problems_profile ON problems (profile_id);

CREATE TABLE artifacts (
    profile_id INTEGER REFERENCES profiles (id) ON DELETE CASCADE,
    job_id INTEGER REFERENCES jobs (id) ON DELETE CASCADE,
    kind TEXT NOT NULL,
    path TEXT NOT NULL,
    bytes INTEGER NOT NULL
);
CREATE INDEX artifacts_profile ON artifacts (profile_id);
CREATE INDEX artifacts_job ON artifacts (job_id);

CREATE VIEW finished_profiles AS
SELECT id, uid, origin, root, labels, path, kind, status, result, host, rank, job_id, clock,
    started_ns, ended_ns, event_count, source_bytes, seen_at, parsed_at, revision, present,
    metadata,
    (SELECT a.path FROM artifacts a WHERE a.profile_id = p.id AND a.kind = 'timeline')
        AS timeline_path,
    (SELECT a.path FROM artifacts a WHERE a.profile_id = p.id AND a.kind = 'summary')
        AS summary_path
FROM profiles p WHERE result IN ('done', 'partial');
"""
