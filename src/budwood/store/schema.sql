-- Format 1. `examples` and `parts` hold every version: a row belongs to the versions from `added`
-- up to, but not including, `removed`.

CREATE TABLE encoder (
    spec TEXT NOT NULL,  -- JSON: weights and preprocessing
    graph BLOB NOT NULL  -- ONNX, without weights except those that the first lesson fine-tuned
);

CREATE TABLE versions (
    number INTEGER PRIMARY KEY,
    parent INTEGER NOT NULL,  -- where `undo` goes from here; -1 if nowhere
    time TEXT NOT NULL,
    action TEXT NOT NULL,
    summary TEXT NOT NULL
);

-- In approval mode this has one row: the version that answers, while later ones are held.
CREATE TABLE approval (
    version INTEGER NOT NULL REFERENCES versions
);

CREATE TABLE images (
    digest TEXT PRIMARY KEY,
    data BLOB NOT NULL  -- a picture file
);

CREATE TABLE taps (
    digest TEXT PRIMARY KEY,
    early BLOB NOT NULL,  -- little-endian float32
    late BLOB NOT NULL
);

CREATE TABLE examples (
    digest TEXT NOT NULL REFERENCES taps,
    expert TEXT NOT NULL,
    label TEXT,  -- NULL for an unlabelled frame, which has taps but no image
    source TEXT NOT NULL,
    change INTEGER REFERENCES changes,  -- NULL if it was taught directly
    added INTEGER NOT NULL REFERENCES versions,
    removed INTEGER REFERENCES versions
);
CREATE UNIQUE INDEX current_examples ON examples (expert, digest) WHERE removed IS NULL;
CREATE INDEX examples_by_digest ON examples (digest);
CREATE INDEX examples_by_change ON examples (change) WHERE change IS NOT NULL;

CREATE TABLE blobs (
    digest TEXT PRIMARY KEY,  -- SHA-256 of the data
    data BLOB NOT NULL  -- safetensors
);

CREATE TABLE parts (
    name TEXT NOT NULL,  -- an expert's; the router's is empty
    method TEXT NOT NULL,
    facts TEXT NOT NULL,  -- JSON
    blob TEXT NOT NULL REFERENCES blobs,
    added INTEGER NOT NULL REFERENCES versions,
    removed INTEGER REFERENCES versions
);
CREATE UNIQUE INDEX current_parts ON parts (name) WHERE removed IS NULL;

CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    version INTEGER NOT NULL REFERENCES versions,  -- the one that raised the alarm
    time TEXT NOT NULL,
    camera TEXT NOT NULL,  -- the source's name in `serve`; empty in `watch`
    before BLOB,  -- a picture file of the last familiar frame, kept for the latest changes
    status TEXT NOT NULL CHECK (status IN ('open', 'settled', 'dismissed')),
    plan TEXT NOT NULL  -- JSON: how its answers are to be learned
);

-- Unlabelled frames of a change that no expert has taken in yet.
CREATE TABLE glimpses (
    change INTEGER NOT NULL REFERENCES changes,
    digest TEXT NOT NULL REFERENCES taps,
    PRIMARY KEY (change, digest)
);
CREATE INDEX glimpses_by_digest ON glimpses (digest);

CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    change INTEGER NOT NULL REFERENCES changes,
    digest TEXT NOT NULL,
    frame INTEGER NOT NULL,
    source TEXT NOT NULL,
    suggestion TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('open', 'skipped', 'answered', 'refused', 'learned')),  -- refused by the check
    label TEXT
);
CREATE INDEX questions_by_change ON questions (change);
CREATE INDEX questions_by_status ON questions (status);
CREATE INDEX questions_by_digest ON questions (digest);
