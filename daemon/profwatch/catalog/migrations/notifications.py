"""Notifications, one row for each receiver, from their commit until after their delivery."""

SQL = """
CREATE TABLE notifications (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    event_id TEXT NOT NULL,
    receiver TEXT NOT NULL,
    event TEXT NOT NULL CHECK (event IN ('finished', 'updated', 'failed')),
    target TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    tried_at TEXT,
    error TEXT,
    delivered_at TEXT,
    UNIQUE (event_id, receiver)
);
CREATE INDEX notifications_turn ON notifications (receiver, tried_at) WHERE delivered_at IS NULL;
CREATE INDEX notifications_target ON notifications (receiver, target) WHERE delivered_at IS NULL;
CREATE INDEX notifications_waiting ON notifications (receiver, created_at)
    WHERE delivered_at IS NULL;
CREATE INDEX notifications_delivered ON notifications (delivered_at) WHERE delivered_at IS NOT NULL;

-- Jobs that have only ever failed, so that their first success is `finished`.
CREATE TABLE unfinished_jobs (job_id INTEGER PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE);
"""
