-- Times are milliseconds since the Unix epoch. A pool is the set of agents that may take a job:
-- a queue's name in lower case, or "@" and an id for a job that belongs to the process that sent it.
CREATE TABLE queues (pool TEXT PRIMARY KEY, name TEXT NOT NULL, open BIGINT NOT NULL) {clustered};

-- A revoked token has no rights.
CREATE TABLE tokens (name TEXT PRIMARY KEY, hash {bytes} NOT NULL UNIQUE, rights TEXT, created_at BIGINT NOT NULL);

CREATE TABLE agents (
    id {id},
    name TEXT NOT NULL UNIQUE,
    pool TEXT NOT NULL,
    owner TEXT NOT NULL,
    info TEXT NOT NULL,
    session TEXT NOT NULL,
    sequence BIGINT NOT NULL DEFAULT 0,
    slots BIGINT NOT NULL,
    containers BIGINT NOT NULL,
    online BIGINT NOT NULL DEFAULT 1,
    paused TEXT,
    drained BIGINT NOT NULL DEFAULT 0,
    benched TEXT,
    seen_at BIGINT NOT NULL DEFAULT 0,
    expires_at BIGINT NOT NULL DEFAULT 0,
    streak BIGINT NOT NULL DEFAULT 0,
    streak_since BIGINT NOT NULL DEFAULT 0,
    strikes BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX agents_by_pool ON agents (pool);

CREATE TABLE jobs (
    id {id},
    uuid TEXT NOT NULL UNIQUE,
    pool TEXT NOT NULL,
    queue TEXT NOT NULL,
    containers BIGINT NOT NULL,
    scope BIGINT NOT NULL,
    project TEXT NOT NULL,
    source TEXT NOT NULL,
    build TEXT NOT NULL,
    build_id TEXT,
    priority BIGINT NOT NULL,
    wait_timeout BIGINT NOT NULL,
    retry_of TEXT,
    created_at BIGINT NOT NULL,
    served_at BIGINT NOT NULL DEFAULT 0,
    finished_at BIGINT,
    verdict TEXT,
    cancel_reason TEXT,
    version BIGINT NOT NULL DEFAULT 0,
    received BIGINT NOT NULL DEFAULT 0,
    finish_order BIGINT NOT NULL DEFAULT 0,
    acquittals BIGINT NOT NULL DEFAULT 0,
    -- Known and measured item durations, to forecast waits.
    timed_items BIGINT NOT NULL DEFAULT 0,
    timed_seconds DOUBLE PRECISION NOT NULL DEFAULT 0,
    total BIGINT NOT NULL,
    waiting BIGINT NOT NULL,
    running BIGINT NOT NULL DEFAULT 0,
    passed BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0,
    timed_out BIGINT NOT NULL DEFAULT 0,
    error BIGINT NOT NULL DEFAULT 0,
    cancelled BIGINT NOT NULL DEFAULT 0,
    tolerated BIGINT NOT NULL DEFAULT 0,
    tests BIGINT NOT NULL DEFAULT 0,
    tests_passed BIGINT NOT NULL DEFAULT 0,
    tests_failed BIGINT NOT NULL DEFAULT 0,
    tests_skipped BIGINT NOT NULL DEFAULT 0,
    tests_quarantined BIGINT NOT NULL DEFAULT 0,
    tests_flaky BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX jobs_by_build_id ON jobs (build_id, id) WHERE build_id IS NOT NULL;
CREATE INDEX unfinished_jobs ON jobs (pool, id) WHERE verdict IS NULL;

-- The parts of a job that are large and never change.
CREATE TABLE job_specs (job BIGINT PRIMARY KEY, labels TEXT NOT NULL, policy TEXT NOT NULL, setup TEXT NOT NULL);

-- What a job keeps alive in the store. The kind is "payload" or "files" for a tree, or "blob".
CREATE TABLE job_content (
    job BIGINT NOT NULL,
    digest {bytes} NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (job, digest, kind)
) {clustered};

-- An item without a verdict has exactly one row in either waiting or leases.
CREATE TABLE items (
    job BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    name TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    executions BIGINT NOT NULL DEFAULT 0,
    verdict TEXT,
    notable BIGINT NOT NULL DEFAULT 0,
    finish_order BIGINT,
    finished_at BIGINT,
    agent TEXT,
    -- The attempt that gave the verdict, and what it came to.
    attempt BIGINT,
    summary TEXT,
    PRIMARY KEY (job, ordinal)
) {clustered};
CREATE UNIQUE INDEX items_by_name ON items (job, name);
CREATE INDEX items_by_finish ON items (job, finish_order) WHERE finish_order IS NOT NULL;

CREATE TABLE item_specs (job BIGINT NOT NULL, ordinal BIGINT NOT NULL, spec TEXT NOT NULL, PRIMARY KEY (job, ordinal)) {clustered};

CREATE TABLE waiting (
    job BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    since BIGINT NOT NULL,
    estimate DOUBLE PRECISION,
    baggage TEXT,
    PRIMARY KEY (job, rank, ordinal)
) {clustered};

CREATE TABLE leases (
    agent BIGINT NOT NULL,
    id BIGINT NOT NULL,
    job BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    since BIGINT NOT NULL,
    estimate DOUBLE PRECISION,
    baggage TEXT,
    -- Null while the lease is only reserved.
    started_at BIGINT,
    followed_until BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (agent, id)
) {clustered};
CREATE UNIQUE INDEX leases_by_item ON leases (job, ordinal);

CREATE TABLE attempts (
    job BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    number BIGINT NOT NULL,
    agent TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    finished_at BIGINT NOT NULL,
    wait_seconds DOUBLE PRECISION NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job, ordinal, number)
);

-- The recent output of running items that somebody is watching.
CREATE TABLE live_logs (
    job BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    execution BIGINT NOT NULL,
    stop BIGINT NOT NULL,
    bytes {bytes} NOT NULL,
    PRIMARY KEY (job, ordinal, execution, stop)
);

CREATE TABLE metrics (
    id {id},
    job BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    sent_at BIGINT NOT NULL,
    name TEXT NOT NULL,
    value DOUBLE PRECISION NOT NULL,
    dimensions TEXT NOT NULL
);
CREATE INDEX metrics_by_job ON metrics (job);
CREATE INDEX metrics_by_name ON metrics (name, id);

CREATE TABLE scopes (id {id}, project TEXT NOT NULL, queue TEXT NOT NULL, UNIQUE (project, queue));

CREATE TABLE estimates (
    scope BIGINT NOT NULL,
    name TEXT NOT NULL,
    seconds DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (scope, name)
) {clustered};

CREATE TABLE suites (id {id}, scope BIGINT NOT NULL, name TEXT NOT NULL, tests BIGINT NOT NULL DEFAULT 0, UNIQUE (scope, name));

-- A test has a number within its suite, by which the packed outcomes know it.
CREATE TABLE tests (suite BIGINT NOT NULL, name TEXT NOT NULL, number BIGINT NOT NULL, PRIMARY KEY (suite, name)) {clustered};

CREATE TABLE outcomes (
    suite BIGINT NOT NULL,
    block BIGINT NOT NULL,
    job BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    packed {bytes} NOT NULL,
    PRIMARY KEY (suite, block, job, ordinal)
) {clustered};
CREATE INDEX outcomes_by_item ON outcomes (job, ordinal);

CREATE TABLE flakes (
    suite BIGINT NOT NULL,
    name TEXT NOT NULL,
    job BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    PRIMARY KEY (suite, name, job, ordinal)
) {clustered};
CREATE INDEX flakes_by_item ON flakes (job, ordinal);

-- If the farm's content is in a bucket: the object that marks it as the farm's, and what is in which pack.
CREATE TABLE bucket (mark TEXT NOT NULL);

-- The size is null until the pack is whole.
CREATE TABLE packs (id {id}, name TEXT NOT NULL UNIQUE, begun_at BIGINT NOT NULL, bytes BIGINT);

CREATE TABLE blobs (digest {bytes} PRIMARY KEY, pack BIGINT NOT NULL, size BIGINT NOT NULL, used_at BIGINT NOT NULL) {clustered};
CREATE INDEX blobs_by_pack ON blobs (pack);

-- The one key with which all of a farm's servers sign links.
CREATE TABLE signing_keys (id BIGINT PRIMARY KEY, secret TEXT NOT NULL);

-- Files that arrive under a name, ahead of the jobs that use them. The block is empty for a whole file.
CREATE TABLE staged (
    container TEXT NOT NULL,
    name TEXT NOT NULL,
    block TEXT NOT NULL,
    digest {bytes} NOT NULL,
    size BIGINT NOT NULL,
    -- What it unpacks to. The store may have dropped that since.
    tree {bytes},
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (container, name, block)
) {clustered};
CREATE INDEX staged_by_digest ON staged (digest);
