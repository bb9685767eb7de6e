"""What a profile says, in the tables that `Manifest.rows` fills."""

_PROFILE = "profile_id INTEGER NOT NULL REFERENCES profiles (id) ON DELETE CASCADE"
_TIMES = "count INTEGER, total_ns INTEGER, min_ns INTEGER, max_ns INTEGER"

SQL = f"""
CREATE TABLE steps (
    {_PROFILE},
    device INTEGER, step INTEGER, start_ns INTEGER, duration_ns INTEGER,
    computing_ns INTEGER, communication_ns INTEGER, overlapped_ns INTEGER,
    exposed_communication_ns INTEGER, free_ns INTEGER, bubble_ns INTEGER, preparing_ns INTEGER,
    stage_ns INTEGER, source TEXT, model_id INTEGER, data_aug_ns INTEGER
);
CREATE INDEX steps_profile ON steps (profile_id);

CREATE TABLE op_stats (
    {_PROFILE},
    device INTEGER, op_type TEXT, core TEXT, side TEXT,
    {_TIMES}
);
CREATE INDEX op_stats_profile ON op_stats (profile_id);

CREATE TABLE api_stats (
    {_PROFILE},
    level TEXT, name TEXT,
    {_TIMES},
    variance_us2 REAL
);
CREATE INDEX api_stats_profile ON api_stats (profile_id);

CREATE TABLE comm_stats (
    {_PROFILE},
    device INTEGER, step INTEGER, comm_group TEXT, op_type TEXT, kind TEXT,
    {_TIMES},
    bytes INTEGER, transit_ns INTEGER, wait_ns INTEGER
);
CREATE INDEX comm_stats_profile ON comm_stats (profile_id);

CREATE TABLE memory_stats (
    {_PROFILE},
    device INTEGER, level TEXT, component TEXT, samples INTEGER,
    peak_allocated_bytes INTEGER, peak_reserved_bytes INTEGER, peak_active_bytes INTEGER,
    peak_ns INTEGER
);
CREATE INDEX memory_stats_profile ON memory_stats (profile_id);

CREATE TABLE findings (
    profile_id INTEGER REFERENCES profiles (id) ON DELETE CASCADE,
    job_id INTEGER REFERENCES jobs (id) ON DELETE CASCADE,
    rule TEXT NOT NULL, severity TEXT, rank INTEGER, lost_ns INTEGER, share REAL,
    message TEXT, remedy TEXT, evidence TEXT
);
CREATE INDEX findings_profile ON findings (profile_id);
CREATE INDEX findings_job ON findings (job_id);
"""
