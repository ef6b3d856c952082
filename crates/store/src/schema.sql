-- What the cluster is rebuilt from.
CREATE TABLE singletons (name TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE config (kind TEXT, name TEXT, record BLOB NOT NULL, PRIMARY KEY (kind, name));
CREATE TABLE hosts (name TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE jobs (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE runs (job INTEGER, task INTEGER, record BLOB NOT NULL, PRIMARY KEY (job, task)) WITHOUT ROWID;
CREATE TABLE reservations (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE receipts (job INTEGER PRIMARY KEY, time INTEGER NOT NULL, record BLOB NOT NULL);

-- What jobs run. Scripts and environments are stored once each, under their SHA-256.
CREATE TABLE payloads (job INTEGER PRIMARY KEY, command BLOB NOT NULL, environment BLOB NOT NULL, script BLOB NOT NULL);
CREATE TABLE blobs (hash BLOB PRIMARY KEY, record BLOB NOT NULL);

-- The past.
CREATE TABLE ended_jobs (id INTEGER PRIMARY KEY, ended INTEGER NOT NULL, record BLOB NOT NULL);
CREATE TABLE records (
    seq INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    user TEXT NOT NULL,
    started INTEGER NOT NULL,
    record BLOB NOT NULL
);
CREATE INDEX records_by_job ON records (job);
CREATE INDEX records_by_name ON records (name);
CREATE TABLE events (seq INTEGER PRIMARY KEY, job INTEGER NOT NULL, record BLOB NOT NULL);
CREATE INDEX events_by_job ON events (job);
CREATE TABLE config_log (version INTEGER PRIMARY KEY, record BLOB NOT NULL);
