-- This journal's format, and the oldest one whose code can still use it.
CREATE TABLE compatibility (format INTEGER NOT NULL, oldest_format INTEGER NOT NULL);
INSERT INTO compatibility VALUES (2, 2);


-- A job's payload, saved or result, if it is over 2,048 bytes. The job's own column is then ''.
CREATE TABLE large_values (
    job   INTEGER NOT NULL,
    field TEXT NOT NULL,
    size  INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (job, field)
);
INSERT INTO large_values SELECT id, 'payload', length(payload), payload FROM jobs
    WHERE length(payload) > 2048;
INSERT INTO large_values SELECT id, 'saved', length(saved), saved FROM jobs
    WHERE length(saved) > 2048;
INSERT INTO large_values SELECT id, 'result', length(result), result FROM jobs
    WHERE length(result) > 2048;
UPDATE jobs SET payload = CASE WHEN length(payload) > 2048 THEN '' ELSE payload END,
                saved = CASE WHEN length(saved) > 2048 THEN '' ELSE saved END,
                result = CASE WHEN length(result) > 2048 THEN '' ELSE result END
    WHERE id IN (SELECT job FROM large_values);


-- Jobs that have ended, and whose dependents have yet to be released or failed.
CREATE TABLE untold (
    parent     INTEGER PRIMARY KEY,
    wide       INTEGER NOT NULL,  -- 1 if it has many dependents.
    told_up_to INTEGER NOT NULL   -- The last dependent that has been dealt with.
);
CREATE INDEX untold_wide ON untold (wide);

-- Dependencies that have been met. The parent is kept while such a job is unfinished.
CREATE TABLE needs (
    parent INTEGER NOT NULL,
    job    INTEGER NOT NULL,
    PRIMARY KEY (parent, job)
) WITHOUT ROWID;
INSERT INTO needs
    SELECT DISTINCT parent.id, jobs.id
    FROM jobs CROSS JOIN json_each(jobs.options, '$.after') AS named CROSS JOIN jobs AS parent
    WHERE jobs.finished_at IS NULL AND jobs.options LIKE '%"after"%'
      AND parent.id = named.value AND parent.state = 'succeeded';


-- Submissions that are too large for one transaction, until all their jobs are stored.
CREATE TABLE batches (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    node    INTEGER NOT NULL,
    state   TEXT NOT NULL,     -- arriving, accepted or abandoned
    owner   INTEGER NOT NULL,
    key     TEXT NOT NULL,     -- Of its row in requests.
    parent  INTEGER,           -- If its jobs are children,
    spawn   INTEGER,           -- with the record of their spawn.
    jobs    INTEGER NOT NULL,  -- Those still to be unpacked,
    receipt TEXT NOT NULL      -- and the ids of the rest.
);
CREATE TABLE batch_parts (
    batch INTEGER NOT NULL,
    start INTEGER NOT NULL,
    part  TEXT NOT NULL,
    PRIMARY KEY (batch, start)
);

-- What limits.backlog counts.
CREATE VIEW backlog AS
    SELECT (SELECT coalesce(sum(live), 0) FROM tallies)
           + (SELECT coalesce(sum(jobs), 0) FROM batches WHERE state = 'accepted') AS jobs;


-- The sum of the clock's jumps. A job whose times are relative notes the sum that they assume.
CREATE TABLE clock (shift REAL NOT NULL);
INSERT INTO clock VALUES (0);
ALTER TABLE jobs ADD COLUMN clock REAL;
UPDATE jobs SET clock = 0
    WHERE waiting IN ('delay', 'retry', 'rate')
      AND (waiting <> 'delay' OR coalesce(options, '') NOT LIKE '%"start_at"%');
CREATE INDEX jobs_relative ON jobs (clock) WHERE clock IS NOT NULL AND finished_at IS NULL;


-- How many of a dead node's jobs have been recovered so far.
ALTER TABLE nodes ADD COLUMN recovered INTEGER NOT NULL DEFAULT 0;

-- The end of what a failed run wrote, as a JSON string, for hosts that do not have its file.
ALTER TABLE attempts ADD COLUMN output TEXT;


-- What workflows have recorded. A spawn and its join share a name, as do an event and its receive.
CREATE TABLE records (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    job          INTEGER NOT NULL,
    name         TEXT NOT NULL,
    kind         TEXT NOT NULL,  -- step, spawn, join, delay, receive or event
    began_at     REAL NOT NULL,
    ended_at     REAL,           -- For a spawn, set while all its children have ended.
    -- For a wait: met or timed_out once that is known, and its limit, with the clock's shift.
    outcome      TEXT,
    until        REAL,
    clock        REAL,
    -- For a spawn. Failed counts cancelled children too.
    children     INTEGER NOT NULL DEFAULT 0,
    succeeded    INTEGER NOT NULL DEFAULT 0,
    failed       INTEGER NOT NULL DEFAULT 0,
    result_bytes INTEGER NOT NULL DEFAULT 0,
    -- A step's result or an event's value, and its size; or a spawn's receipt, once it is unpacked.
    size         INTEGER NOT NULL DEFAULT 0,
    value        TEXT,
    UNIQUE (job, name, kind)
);

-- A child's parent and the record of its spawn; a parked job's wait, and when that runs out.
ALTER TABLE jobs ADD COLUMN parent INTEGER;
ALTER TABLE jobs ADD COLUMN spawn INTEGER;
ALTER TABLE jobs ADD COLUMN awaits INTEGER;
ALTER TABLE jobs ADD COLUMN wake_at REAL;
ALTER TABLE jobs ADD COLUMN parks INTEGER NOT NULL DEFAULT 0;
CREATE INDEX jobs_children ON jobs (parent) WHERE parent IS NOT NULL;
CREATE INDEX jobs_parked ON jobs (wake_at) WHERE wake_at IS NOT NULL;

-- What is still to be done for a job's children, dependents or records.
CREATE TABLE follow_ups (
    job        INTEGER NOT NULL,
    what       TEXT NOT NULL,
    done_up_to INTEGER NOT NULL,
    since      REAL NOT NULL,
    PRIMARY KEY (job, what)
) WITHOUT ROWID;
CREATE INDEX follow_ups_age ON follow_ups (since);


-- For search. A plain job is in none of these indexes; see marks.py for how it is found.
CREATE TABLE tags (job INTEGER NOT NULL, tag TEXT NOT NULL, PRIMARY KEY (job, tag)) WITHOUT ROWID;
CREATE INDEX tags_jobs ON tags (tag, job);

-- Of a job's last error: the exception's class, or else the code.
ALTER TABLE jobs ADD COLUMN cause TEXT;
UPDATE jobs SET cause = coalesce(
    CASE WHEN json_extract(error, '$.code') = 'exception' THEN nullif(substr(
        json_extract(error, '$.message'), 1,
        min(200, instr(json_extract(error, '$.message') || ':', ':') - 1)
    ), '') END,
    json_extract(error, '$.code')
) WHERE error IS NOT NULL;
CREATE INDEX jobs_failures ON jobs (cause, task, finished_at)
    WHERE state = 'failed' AND cause IS NOT NULL;
CREATE INDEX jobs_aside ON jobs (state || coalesce(' ' || waiting || ' ' || queue, ''))
    WHERE coalesce(waiting, error) IS NOT NULL;

CREATE TABLE marks (
    name  TEXT NOT NULL,
    block INTEGER NOT NULL,  -- Of 128 ids.
    PRIMARY KEY (name, block)
) WITHOUT ROWID;
CREATE INDEX marks_block ON marks (block);
CREATE TABLE periods (
    zone     INTEGER NOT NULL,  -- Of 1,024 ids.
    writer   INTEGER NOT NULL,  -- A random number, by which it finds its row again.
    earliest REAL NOT NULL,
    latest   REAL NOT NULL,
    PRIMARY KEY (zone, writer)
) WITHOUT ROWID;
INSERT OR IGNORE INTO marks
    SELECT value, block FROM (
        SELECT DISTINCT id / 128 AS block, task, queue, owner, schedule, cause,
                        state = 'succeeded' AS has_succeeded
        FROM jobs NOT INDEXED
    ) CROSS JOIN json_each(json_array(
        'task ' || task, 'queue ' || queue, 'owner ' || owner, 'schedule ' || schedule,
        'error ' || substr(cause, length(rtrim(cause, replace(cause, '.', ''))) + 1),
        CASE WHEN has_succeeded THEN 'state succeeded' END
    )) WHERE value IS NOT NULL;
INSERT INTO periods SELECT id / 1024, 0, min(created_at), max(created_at) FROM jobs GROUP BY 1;

-- The runs that ended in a queue since its node's last row, and its backlog then.
CREATE TABLE activity (
    queue     TEXT NOT NULL,
    at        REAL NOT NULL,
    succeeded INTEGER NOT NULL,
    failed    INTEGER NOT NULL,
    backlog   INTEGER NOT NULL
);
CREATE INDEX activity_queue ON activity (queue, at);


-- A schedule that a client stored has an owner, and is defined here. Its name is then NAME@OWNER,
-- and its timing is [cron, timezone]. The others are defined in the settings or the code.
ALTER TABLE schedules ADD COLUMN owner INTEGER;
ALTER TABLE schedules ADD COLUMN task TEXT;
ALTER TABLE schedules ADD COLUMN options TEXT;
ALTER TABLE schedules ADD COLUMN overlap INTEGER NOT NULL DEFAULT 0;
ALTER TABLE schedules ADD COLUMN jitter REAL NOT NULL DEFAULT 0;
-- For both kinds. The counts are of ticks that made no job, and problem is why one was refused.
ALTER TABLE schedules ADD COLUMN enabled INTEGER NOT NULL DEFAULT 1;
ALTER TABLE schedules ADD COLUMN next_at REAL;
ALTER TABLE schedules ADD COLUMN missed_overlap INTEGER NOT NULL DEFAULT 0;
ALTER TABLE schedules ADD COLUMN missed_late INTEGER NOT NULL DEFAULT 0;
ALTER TABLE schedules ADD COLUMN missed_refused INTEGER NOT NULL DEFAULT 0;
ALTER TABLE schedules ADD COLUMN missed_in_a_row INTEGER NOT NULL DEFAULT 0;
ALTER TABLE schedules ADD COLUMN problem TEXT;
ALTER TABLE schedules ADD COLUMN payload TEXT;  -- Last, since it may be long.
CREATE INDEX schedules_due ON schedules (next_at) WHERE owner IS NOT NULL AND enabled = 1;
CREATE INDEX schedules_ticked ON schedules (last_tick) WHERE owner IS NOT NULL AND enabled = 1;
CREATE INDEX schedules_owned ON schedules (owner, name) WHERE owner IS NOT NULL;
CREATE INDEX jobs_scheduled ON jobs (schedule, finished_at) WHERE schedule IS NOT NULL;


-- For `debounce`: the unfinished job whose unique key this one is next in line for.
ALTER TABLE jobs ADD COLUMN follows INTEGER;
CREATE INDEX jobs_successors ON jobs (follows) WHERE follows IS NOT NULL;
DROP INDEX jobs_unique;
CREATE UNIQUE INDEX jobs_unique ON jobs (task, unique_key, (follows IS NULL))
    WHERE unique_key IS NOT NULL AND finished_at IS NULL;

-- The options `redact` and `on_failure` of each task that has one, as JSON, and who said so.
CREATE TABLE declarations (
    name  TEXT NOT NULL,
    task  TEXT NOT NULL,
    value TEXT NOT NULL,
    host  TEXT NOT NULL,
    PRIMARY KEY (name, task)
) WITHOUT ROWID;


-- The hosts that send notices, and when each last gathered failures for one.
CREATE TABLE notifiers (host TEXT PRIMARY KEY, gathered_at REAL NOT NULL) WITHOUT ROWID;

-- Failures that are in no notice yet. Each host counts in rows of its own, so none waits for another.
CREATE TABLE unreported (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    host     TEXT NOT NULL,
    task     TEXT NOT NULL,
    schedule TEXT NOT NULL,  -- A declared one, or ''.
    cause    TEXT NOT NULL,
    jobs     INTEGER NOT NULL,
    first_at REAL NOT NULL,
    last_at  REAL NOT NULL,
    job      INTEGER NOT NULL,  -- The last of them, whose error and output these are.
    error    TEXT,
    output   TEXT,
    UNIQUE (host, task, schedule, cause)
);
CREATE INDEX unreported_age ON unreported (first_at);

-- Runs that ended in a lingering process, until the one that serves the metrics has counted them.
CREATE TABLE uncounted (id INTEGER PRIMARY KEY, host TEXT NOT NULL, runs TEXT NOT NULL);
