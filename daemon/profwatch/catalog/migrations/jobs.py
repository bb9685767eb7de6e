"""What is known of a job, and the bookkeeping that keeps jobs in step with their profiles."""

_JOB = "job_id INTEGER NOT NULL REFERENCES jobs (id) ON DELETE CASCADE"


def _table(name: str, columns: str) -> str:
    """A column without a type is an integer."""
    typed = (
        each.replace(":", " ") if ":" in each else f"{each} INTEGER" for each in columns.split()
    )
    return (
        f"CREATE TABLE {name} ({_JOB}, {', '.join(typed)});\n"
        f"CREATE INDEX {name}_job ON {name} (job_id);\n"
    )


_TABLES = {
    "job_ranks": "rank profile_id host:TEXT stage clock_offset_ns clock_uncertainty_ns "
    "alignment:TEXT wait_ns excess_ns caused_ns",
    "job_steps": "rank stage device step start_ns duration_ns computing_ns communication_ns "
    "overlapped_ns exposed_communication_ns free_ns bubble_ns preparing_ns stage_ns p2p_ns",
    "job_groups": "comm_group:TEXT purpose:TEXT size ranks:TEXT source:TEXT",
    "job_comm": "comm_group:TEXT op_type:TEXT kind:TEXT rank count total_ns min_ns max_ns bytes "
    "transit_ns wait_ns matched quickest excess_ns caused_ns",
    "job_operators": "comm_group:TEXT step name:TEXT op_type:TEXT ranks min_ns max_ns excess_ns "
    "quickest_rank bytes rdma_transit_ns",
    "job_links": "src_rank dst_rank transport:TEXT comm_group:TEXT src_local_rank dst_local_rank "
    "bytes transit_ns bandwidth_gb_s:REAL",
    "job_waits": "rank waited_for profiled method:TEXT comm_group:TEXT local_rank count wait_ns",
    "job_stages": "stage ranks:TEXT source:TEXT window_ns computing_ns communication_ns "
    "exposed_communication_ns free_ns p2p_ns receive_ns bubble_ns bubble_share:REAL",
    "job_problems": "severity:TEXT code:TEXT message:TEXT",
}

_COLUMNS = [
    *("root TEXT", "directory TEXT", "labels TEXT NOT NULL DEFAULT '{}'", "ended_ns INTEGER"),
    *("step_ns INTEGER", "computing_ns INTEGER", "exposed_communication_ns INTEGER"),
    *("free_ns INTEGER", "skew_ns INTEGER", "done_at TEXT", "folder TEXT"),
    *("members TEXT", "digest TEXT", "analysed TEXT", "certain INTEGER NOT NULL DEFAULT 0"),
    *("live INTEGER NOT NULL DEFAULT 0", "changed_ns INTEGER NOT NULL DEFAULT 0"),
    *("attempts INTEGER NOT NULL DEFAULT 0", "not_before_ns INTEGER NOT NULL DEFAULT 0"),
]

SQL = f"""
{"".join(f"ALTER TABLE jobs ADD COLUMN {column};" for column in _COLUMNS)}
CREATE INDEX jobs_status ON jobs (status, started_ns);
CREATE INDEX jobs_root ON jobs (root, started_ns);
{"".join(_table(name, columns) for name, columns in _TABLES.items())}

CREATE TABLE grouping_facts (profile_id INTEGER PRIMARY KEY, capture TEXT NOT NULL);
CREATE TABLE grouping_ties (
    tie INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    profile_id INTEGER NOT NULL,
    first_step INTEGER,
    last_step INTEGER,
    PRIMARY KEY (tie, rank, profile_id)
) WITHOUT ROWID;
CREATE INDEX grouping_ties_profile ON grouping_ties (profile_id);
CREATE TABLE grouping_pattern (pattern TEXT NOT NULL);

-- Filled by triggers, so that no way of changing a profile, nor a crash after it, is missed.
CREATE TABLE grouping_queue (
    profile_id INTEGER PRIMARY KEY,
    job_id INTEGER,
    live INTEGER NOT NULL DEFAULT 0
);
CREATE TRIGGER regroup_changed AFTER UPDATE OF revision, path, root, labels, present ON profiles
WHEN NEW.result IS NOT NULL AND (OLD.revision, OLD.path, OLD.root, OLD.labels, OLD.present)
    <> (NEW.revision, NEW.path, NEW.root, NEW.labels, NEW.present)
BEGIN INSERT OR IGNORE INTO grouping_queue (profile_id) VALUES (NEW.id); END;
CREATE TRIGGER regroup_deleted AFTER DELETE ON profiles WHEN OLD.result IS NOT NULL
BEGIN INSERT OR REPLACE INTO grouping_queue (profile_id, job_id) VALUES (OLD.id, OLD.job_id); END;
INSERT INTO grouping_queue (profile_id) SELECT id FROM profiles WHERE result IS NOT NULL;
"""
