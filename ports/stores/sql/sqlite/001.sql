CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE revisions (
    id TEXT PRIMARY KEY,
    revision BLOB NOT NULL
);

CREATE TABLE flows (
    name TEXT PRIMARY KEY,
    profile TEXT NOT NULL,
    revision TEXT NOT NULL
) WITHOUT ROWID;

-- AUTOINCREMENT, here and below, so that a number is never used twice.
CREATE TABLE workers (
    epoch INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    pid INTEGER NOT NULL,
    host TEXT NOT NULL,
    role TEXT NOT NULL,
    leaving INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER NOT NULL,
    commits INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE leases (
    partition INTEGER PRIMARY KEY,
    epoch INTEGER,
    published INTEGER NOT NULL DEFAULT 0
);
WITH RECURSIVE numbers (n) AS (SELECT -1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 63)
INSERT INTO leases (partition) SELECT n FROM numbers;

CREATE TABLE interests (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    family TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    UNIQUE (family, epoch)
);

CREATE TABLE ingress (
    sequence INTEGER NOT NULL,
    time_ns INTEGER NOT NULL
);
INSERT INTO ingress VALUES (0, 0);

-- A uid begins with its time, so the rows of the actors in flight lie together.
CREATE TABLE actors (
    uid TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    partition INTEGER NOT NULL,
    status TEXT NOT NULL,
    family TEXT NOT NULL,
    runner INTEGER,
    wake_at INTEGER,
    definition TEXT NOT NULL,
    revision TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    CONSTRAINT an_ended_actor_is_at_rest CHECK (ended_at IS NULL OR (runner IS NULL AND wake_at IS NULL))
) WITHOUT ROWID;
CREATE UNIQUE INDEX actors_by_id ON actors (kind, id);
CREATE INDEX actors_by_definition ON actors (definition, uid);
CREATE INDEX actors_by_status ON actors (status, uid) WHERE status != 'completed';
CREATE INDEX actors_busy ON actors (uid, runner, partition) WHERE runner IS NOT NULL;
CREATE INDEX actors_asleep ON actors (wake_at, partition) WHERE wake_at IS NOT NULL;

CREATE TABLE parts (
    uid TEXT NOT NULL,
    key TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (uid, key)
) WITHOUT ROWID;

CREATE TABLE large_values (
    digest TEXT PRIMARY KEY,
    json BLOB NOT NULL
);

-- Which actors' parts and Facts refer to which large values.
CREATE TABLE holdings (
    uid TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (uid, digest)
) WITHOUT ROWID;

CREATE TABLE facts (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    partition INTEGER NOT NULL,
    uid TEXT NOT NULL,
    seq INTEGER NOT NULL,
    event BLOB NOT NULL,
    CONSTRAINT a_seq_is_used_once UNIQUE (uid, seq)
);

CREATE TABLE messages (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    partition INTEGER NOT NULL,
    kind TEXT NOT NULL,
    recipient TEXT NOT NULL,
    family TEXT NOT NULL,
    message BLOB NOT NULL,
    signal_at INTEGER,
    automatic INTEGER NOT NULL
);
CREATE INDEX messages_with_signals ON messages (signal_at) WHERE signal_at IS NOT NULL;

-- The projections. Each row points at a Fact, and all can be made again from those.
CREATE TABLE entries (
    projection TEXT NOT NULL,
    key TEXT NOT NULL,
    place TEXT NOT NULL,
    rank TEXT NOT NULL,
    uid TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (projection, key)
) WITHOUT ROWID;
CREATE INDEX entries_by_place ON entries (place, projection, rank, uid, seq) WHERE place != '';

CREATE TABLE bindings (
    name TEXT PRIMARY KEY,
    pattern TEXT NOT NULL,
    revision TEXT NOT NULL,
    automation BLOB NOT NULL
);

-- What effects keep. A row is written only over the version that was read.
CREATE TABLE records (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    version INTEGER NOT NULL,
    place TEXT NOT NULL,
    rank TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (kind, key)
);
CREATE INDEX records_by_place ON records (place, kind, rank) WHERE place != '';

CREATE TABLE words (
    shelf TEXT NOT NULL,
    word TEXT NOT NULL,
    rank TEXT NOT NULL,
    PRIMARY KEY (shelf, word, rank)
) WITHOUT ROWID;

CREATE TABLE seen (
    uid TEXT NOT NULL,
    key TEXT NOT NULL,
    PRIMARY KEY (uid, key)
) WITHOUT ROWID;

-- Suspect steps that are being tried within a worker, and how often that has begun.
CREATE TABLE trials (
    step TEXT PRIMARY KEY,
    begun INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE dead_letters (
    id TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    subject TEXT NOT NULL,
    body BLOB NOT NULL,
    code TEXT NOT NULL,
    reason TEXT NOT NULL
);
