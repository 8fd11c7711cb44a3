PRAGMA application_id = 1902407022;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE activity (
    queue     TEXT NOT NULL,
    at        REAL NOT NULL,
    succeeded INTEGER NOT NULL,
    failed    INTEGER NOT NULL,
    backlog   INTEGER NOT NULL
);
CREATE TABLE attempts (
    job         INTEGER NOT NULL,
    attempt     INTEGER NOT NULL,
    outcome     TEXT NOT NULL,
    started_at  REAL NOT NULL,
    finished_at REAL NOT NULL,
    error       TEXT, output TEXT,
    PRIMARY KEY (job, attempt)
);
INSERT INTO "attempts" VALUES(2,1,'failed',1.79860182369082951549e+09,1.7986018236984398365e+09,'{"code":"exception","message":"ValueError: boom","traceback":"Traceback (most recent call last):\n  File \"/srv/app/jobs.py\", line 60, in fail\n    raise ValueError(message)\nValueError: boom"}',NULL);
INSERT INTO "attempts" VALUES(3,1,'failed',1.79860182371261429793e+09,1.79860182372214484213e+09,'{"code":"exit_status","message":"exited with status 3","exit_status":3}',NULL);
INSERT INTO "attempts" VALUES(2,2,'failed',1.79860182373427319527e+09,1798601823.73485,'{"code":"exception","message":"ValueError: boom","traceback":"Traceback (most recent call last):\n  File \"/srv/app/jobs.py\", line 60, in fail\n    raise ValueError(message)\nValueError: boom"}',NULL);
CREATE TABLE batch_parts (
    batch INTEGER NOT NULL,
    start INTEGER NOT NULL,
    part  TEXT NOT NULL,
    PRIMARY KEY (batch, start)
);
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
CREATE TABLE clock (shift REAL NOT NULL);
INSERT INTO "clock" VALUES(0.0);
CREATE TABLE compatibility (format INTEGER NOT NULL, oldest_format INTEGER NOT NULL);
INSERT INTO "compatibility" VALUES(2,2);
CREATE TABLE declarations (
    name  TEXT NOT NULL,
    task  TEXT NOT NULL,
    value TEXT NOT NULL,
    host  TEXT NOT NULL,
    PRIMARY KEY (name, task)
) WITHOUT ROWID;
CREATE TABLE dependencies (
    job    INTEGER NOT NULL,
    parent INTEGER NOT NULL,
    PRIMARY KEY (job, parent)
) WITHOUT ROWID;
INSERT INTO "dependencies" VALUES(6,5);
CREATE TABLE follow_ups (
    job        INTEGER NOT NULL,
    what       TEXT NOT NULL,
    done_up_to INTEGER NOT NULL,
    since      REAL NOT NULL,
    PRIMARY KEY (job, what)
) WITHOUT ROWID;
CREATE TABLE jobs (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    state         TEXT NOT NULL DEFAULT 'queued',
    -- Why a queued job is out of the line: delay, retry, after, task, limit or rate.
    waiting       TEXT,
    queue         TEXT NOT NULL,
    priority      INTEGER NOT NULL,
    task          TEXT NOT NULL,
    owner         INTEGER NOT NULL,
    unique_key    TEXT,
    limit_key     TEXT,
    gate          TEXT,
    schedule      TEXT,
    node          INTEGER,
    claim         INTEGER,
    rerun         INTEGER NOT NULL DEFAULT 1,
    cancel        INTEGER NOT NULL DEFAULT 0,
    attempts      INTEGER NOT NULL DEFAULT 0,
    failures      INTEGER NOT NULL DEFAULT 0,
    interruptions INTEGER NOT NULL DEFAULT 0,
    crashes       INTEGER NOT NULL DEFAULT 0,
    own_crashes   INTEGER NOT NULL DEFAULT 0,
    created_at    REAL NOT NULL,
    due_at        REAL NOT NULL,
    expires_at    REAL,
    started_at    REAL,
    finished_at   REAL,  -- NULL exactly while the job is queued or running.
    saved_at      REAL,
    progress      TEXT,
    options       TEXT,
    error         TEXT,
    payload       TEXT NOT NULL,
    saved         TEXT,
    result        TEXT
, clock REAL, parent INTEGER, spawn INTEGER, awaits INTEGER, wake_at REAL, parks INTEGER NOT NULL DEFAULT 0, cause TEXT, follows INTEGER);
INSERT INTO "jobs" VALUES(1,'succeeded',NULL,'default',0,'jobs.echo',0,NULL,NULL,NULL,NULL,2,3,1,0,1,0,0,0,0,1.79860182365660119059e+09,1.79860182365660119059e+09,NULL,1.79860182366903185837e+09,1.79860182366919851308e+09,NULL,NULL,NULL,NULL,'[[{"text":"it''s \u2603\n","number":9007199254740993}],{}]',NULL,'{"text":"it''s \u2603\n","number":9007199254740993}',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "jobs" VALUES(2,'failed',NULL,'default',0,'jobs.fail',0,NULL,NULL,NULL,NULL,2,7,1,0,2,2,0,0,0,1.79860182367272686959e+09,1.79860182371323490142e+09,NULL,1.79860182371649837489e+09,1.79860182375590395929e+09,NULL,NULL,'{"retries":1,"backoff":0.01}','{"code":"exception","message":"ValueError: boom","traceback":"Traceback (most recent call last):\n  File \"/srv/app/jobs.py\", line 60, in fail\n    raise ValueError(message)\nValueError: boom"}','[[],{}]',NULL,NULL,0.0,NULL,NULL,NULL,NULL,0,'ValueError',NULL);
INSERT INTO "jobs" VALUES(3,'failed',NULL,'default',0,'(command)',0,NULL,NULL,NULL,NULL,2,5,1,0,1,1,0,0,0,1.79860182369641423221e+09,1.79860182369641423221e+09,NULL,1.79860182369641423221e+09,1.79860182375268650052e+09,NULL,NULL,NULL,'{"code":"exit_status","message":"exited with status 3","exit_status":3}','[["sh","-c","exit 3"],{}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'exit_status',NULL);
INSERT INTO "jobs" VALUES(4,'cancelled',NULL,'default',0,'jobs.echo',0,NULL,NULL,NULL,NULL,NULL,NULL,1,0,0,0,0,0,0,1.79860182371649837489e+09,7258118400.0,NULL,NULL,1.79860182375590395929e+09,NULL,NULL,'{"start_at":"2200-01-01T00:00:00+00:00"}','{"code":"cancelled","message":"cancelled on request"}','[[],{}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'cancelled',NULL);
INSERT INTO "jobs" VALUES(5,'queued','delay','default',0,'jobs.echo',0,'only',NULL,NULL,NULL,NULL,NULL,1,0,0,0,0,0,0,1.79860182378187513346e+09,7258118400.0,NULL,NULL,NULL,NULL,NULL,'{"start_at":"2200-01-01T00:00:00+00:00","unique":"only"}',NULL,'[[],{}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "jobs" VALUES(6,'queued','after','default',0,'jobs.echo',0,NULL,NULL,NULL,NULL,NULL,NULL,1,0,0,0,0,0,0,1798601823.79039,1798601823.79039,NULL,NULL,NULL,NULL,NULL,'{"after":[5]}',NULL,'[[],{}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "jobs" VALUES(7,'queued','task','default',0,'later.task',0,NULL,NULL,NULL,NULL,NULL,NULL,1,0,0,0,0,0,0,1.79860182379820370676e+09,1.79860182379820370676e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[[],{}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "jobs" VALUES(8,'queued',NULL,'held',0,'jobs.mark',0,NULL,NULL,NULL,NULL,NULL,NULL,1,0,0,0,0,0,0,1.79860182380385041239e+09,1.79860182380385041239e+09,NULL,NULL,NULL,NULL,NULL,'{"queue":"held"}',NULL,'[["last"],{}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "jobs" VALUES(9,'queued',NULL,'held',5,'jobs.mark',0,NULL,NULL,'task:jobs.mark',NULL,NULL,NULL,1,0,0,0,0,0,0,1.79860182383075547216e+09,1.79860182383075547216e+09,NULL,NULL,NULL,NULL,NULL,'{"queue":"held","priority":5,"concurrency":1,"rate":"9/s"}',NULL,'[["first"],{}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "jobs" VALUES(10,'running',NULL,'default',0,'extra.resume',0,NULL,NULL,NULL,NULL,2,15,1,0,0,0,0,0,0,1.79860182383831191058e+09,1.79860182383831191058e+09,NULL,1.79860182383831191058e+09,NULL,1.79860182385108900065e+09,NULL,NULL,NULL,'[[],{}]','{"row":7}',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "jobs" VALUES(11,'running',NULL,'default',0,'jobs.hold',0,NULL,NULL,NULL,NULL,2,17,0,0,0,0,0,0,0,1.79860182386066937447e+09,1.79860182386066937447e+09,NULL,1.79860182386066937447e+09,NULL,NULL,NULL,'{"rerun":false}',NULL,'[["once"],{}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
CREATE TABLE large_values (
    job   INTEGER NOT NULL,
    field TEXT NOT NULL,
    size  INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (job, field)
);
CREATE TABLE marks (
    name  TEXT NOT NULL,
    block INTEGER NOT NULL,  -- Of 128 ids.
    PRIMARY KEY (name, block)
) WITHOUT ROWID;
INSERT INTO "marks" VALUES('error ValueError',0);
INSERT INTO "marks" VALUES('error cancelled',0);
INSERT INTO "marks" VALUES('error exit_status',0);
INSERT INTO "marks" VALUES('owner 0',0);
INSERT INTO "marks" VALUES('queue default',0);
INSERT INTO "marks" VALUES('queue held',0);
INSERT INTO "marks" VALUES('state succeeded',0);
INSERT INTO "marks" VALUES('task (command)',0);
INSERT INTO "marks" VALUES('task extra.resume',0);
INSERT INTO "marks" VALUES('task jobs.echo',0);
INSERT INTO "marks" VALUES('task jobs.fail',0);
INSERT INTO "marks" VALUES('task jobs.hold',0);
INSERT INTO "marks" VALUES('task jobs.mark',0);
INSERT INTO "marks" VALUES('task later.task',0);
CREATE TABLE needs (
    parent INTEGER NOT NULL,
    job    INTEGER NOT NULL,
    PRIMARY KEY (parent, job)
) WITHOUT ROWID;
CREATE TABLE nodes (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    host        TEXT NOT NULL,
    hostname    TEXT NOT NULL,
    pid         INTEGER NOT NULL,
    version     TEXT NOT NULL,
    release     TEXT,
    state       TEXT NOT NULL,  -- starting, running, lingering, stopping or stopped
    cause       TEXT,
    started_at  REAL NOT NULL,
    changed_at  REAL NOT NULL,
    seen_at     REAL NOT NULL,
    lease_until REAL,
    tasks       TEXT NOT NULL DEFAULT '[]'
, recovered INTEGER NOT NULL DEFAULT 0);
INSERT INTO "nodes" VALUES(2,'','web1',27176,'0.1.0','/srv/app','running',NULL,1.79860182354008293157e+09,1.7986018235767555237e+09,1.79860182354008293157e+09,NULL,'["(command)","extra.resume","jobs.add","jobs.echo","jobs.fail","jobs.hold","jobs.mark","jobs.nap"]',0);
CREATE TABLE notifiers (host TEXT PRIMARY KEY, gathered_at REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE paused_queues (queue TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO "paused_queues" VALUES('held');
CREATE TABLE periods (
    zone     INTEGER NOT NULL,  -- Of 1,024 ids.
    writer   INTEGER NOT NULL,  -- A random number, by which it finds its row again.
    earliest REAL NOT NULL,
    latest   REAL NOT NULL,
    PRIMARY KEY (zone, writer)
) WITHOUT ROWID;
INSERT INTO "periods" VALUES(0,1119139007890785667,1.79860182365660119059e+09,1.79860542365660119054e+09);
CREATE TABLE rates (gate TEXT PRIMARY KEY, next_at REAL NOT NULL) WITHOUT ROWID;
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
CREATE TABLE requests (
    owner      INTEGER NOT NULL,
    key        TEXT NOT NULL,
    digest     TEXT NOT NULL,
    receipt    TEXT NOT NULL,
    created_at REAL NOT NULL,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
INSERT INTO "requests" VALUES(0,'18f5ead4471520346ba8a48652b3cb8e','99fc4bd40b905334b7e7bb32','[[[1,2]],[],1798601823.6566012]',1.79860182365660119059e+09);
INSERT INTO "requests" VALUES(0,'18f5ead44827f9e8adc17c42b0f034d2','a5de2333c9629423f0360cce','[[[2,3]],[],1798601823.6727269]',1.79860182367272686959e+09);
INSERT INTO "requests" VALUES(0,'18f5ead44975c633315964b8f822fb57','6ff225bdf981ff9d978044db','[[[3,4]],[],1798601823.6964142]',1.79860182369641423221e+09);
INSERT INTO "requests" VALUES(0,'18f5ead44a74f8cebb018e44b97bf702','9c355a999ddd7fa523e41580','[[[4,5]],[],1798601823.7164984]',1.79860182371649837489e+09);
INSERT INTO "requests" VALUES(0,'18f5ead44edda2f045b1cb593ecd0ca2','8a5ddb4ef6774042f4081520','[[[5,6]],[],1798601823.7818751]',1.79860182378187513346e+09);
INSERT INTO "requests" VALUES(0,'18f5ead44f4491b5cc5cf5bf8008f665','f9fc5d4844fe4430c56dfab1','[[[6,7]],[],1798601823.79039]',1798601823.79039);
INSERT INTO "requests" VALUES(0,'18f5ead44fcf6f2ea8f92b5d1dfbd86e','2822a74b5fc8a82a93dd5a29','[[[7,8]],[],1798601823.7982037]',1.79860182379820370676e+09);
INSERT INTO "requests" VALUES(0,'18f5ead450243e03bf0d80f392f47add','07ed33e4ff011c5b6be48c4d','[[[8,9]],[],1798601823.8038504]',1.79860182380385041239e+09);
INSERT INTO "requests" VALUES(0,'18f5ead451bb6efdf4b68508ac59c252','20f1718580d7c90b458dfe13','[[[9,10]],[],1798601823.8307555]',1.79860182383075547216e+09);
INSERT INTO "requests" VALUES(0,'18f5ead4523aa7eb39f77ab71d6131a3','4d373f63221baded466997d8','[[[10,11]],[],1798601823.838312]',1.79860182383831191058e+09);
INSERT INTO "requests" VALUES(0,'18f5ead45316146823a1f94358733393','68dc8ae5b227f17cb3fe18f3','[[[11,12]],[],1798601823.8606694]',1.79860182386066937447e+09);
CREATE TABLE schedules (
    name         TEXT PRIMARY KEY,
    timing       TEXT NOT NULL,
    last_tick    REAL NOT NULL,
    last_success REAL
, owner INTEGER, task TEXT, options TEXT, overlap INTEGER NOT NULL DEFAULT 0, jitter REAL NOT NULL DEFAULT 0, enabled INTEGER NOT NULL DEFAULT 1, next_at REAL, missed_overlap INTEGER NOT NULL DEFAULT 0, missed_late INTEGER NOT NULL DEFAULT 0, missed_refused INTEGER NOT NULL DEFAULT 0, missed_in_a_row INTEGER NOT NULL DEFAULT 0, problem TEXT, payload TEXT) WITHOUT ROWID;
INSERT INTO "schedules" VALUES('yearly','0 0 1 1 * None',1.79860182179976677897e+09,NULL,NULL,NULL,NULL,0,0.0,1,1798761600.0,0,0,0,0,NULL,NULL);
CREATE TABLE shutdowns (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    host    TEXT NOT NULL,
    outcome TEXT NOT NULL,
    report  TEXT NOT NULL
);
INSERT INTO "shutdowns" VALUES(1,'','clean','{"outcome":"clean","cause":"SIGTERM from pid 27019 (python)","pid":27066,"started_at":1798601821.8424158,"duration":0.0182,"deadline":25.0,"phases":{"drain":0.0108,"cut_off":0.0,"flush":0.0063},"jobs":{"finished":0,"yielded":0,"interrupted":0},"interrupted":[]}');
CREATE TABLE tags (job INTEGER NOT NULL, tag TEXT NOT NULL, PRIMARY KEY (job, tag)) WITHOUT ROWID;
CREATE TABLE tallies (
    queue     TEXT PRIMARY KEY,
    live      INTEGER NOT NULL DEFAULT 0,
    succeeded INTEGER NOT NULL DEFAULT 0,
    failed    INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
INSERT INTO "tallies" VALUES('default',5,1,2,1);
INSERT INTO "tallies" VALUES('held',2,0,0,0);
CREATE TABLE uncounted (id INTEGER PRIMARY KEY, host TEXT NOT NULL, runs TEXT NOT NULL);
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
CREATE TABLE untold (
    parent     INTEGER PRIMARY KEY,
    wide       INTEGER NOT NULL,  -- 1 if it has many dependents.
    told_up_to INTEGER NOT NULL   -- The last dependent that has been dealt with.
);
CREATE INDEX jobs_ready ON jobs (queue, priority DESC) WHERE state = 'queued' AND waiting IS NULL;
CREATE INDEX jobs_held ON jobs (node) WHERE state = 'running';
CREATE INDEX jobs_finished ON jobs (state, finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX jobs_timed ON jobs (due_at) WHERE waiting IN ('delay', 'retry', 'rate');
CREATE INDEX jobs_unknown ON jobs (task) WHERE waiting = 'task';
CREATE INDEX jobs_expiring ON jobs (expires_at) WHERE expires_at IS NOT NULL AND state = 'queued';
CREATE INDEX jobs_gated ON jobs (gate, waiting, queue, priority DESC)
    WHERE gate IS NOT NULL AND finished_at IS NULL;
CREATE TRIGGER tally_insert AFTER INSERT ON jobs BEGIN
    INSERT INTO tallies (queue, live) VALUES (new.queue, 1)
        ON CONFLICT (queue) DO UPDATE SET live = live + 1;
END;
CREATE TRIGGER tally_finish AFTER UPDATE OF finished_at ON jobs BEGIN
    UPDATE tallies SET
        live = live + (new.finished_at IS NULL) - (old.finished_at IS NULL),
        succeeded = succeeded + (new.state = 'succeeded') - (old.state = 'succeeded'),
        failed = failed + (new.state = 'failed') - (old.state = 'failed'),
        cancelled = cancelled + (new.state = 'cancelled') - (old.state = 'cancelled')
    WHERE queue = new.queue;
END;
CREATE TRIGGER tally_move AFTER UPDATE OF queue ON jobs BEGIN
    UPDATE tallies SET live = live - 1 WHERE queue = old.queue;
    INSERT INTO tallies (queue, live) VALUES (new.queue, 1)
        ON CONFLICT (queue) DO UPDATE SET live = live + 1;
END;
CREATE TRIGGER tally_delete AFTER DELETE ON jobs BEGIN
    UPDATE tallies SET
        live = live - (old.finished_at IS NULL),
        succeeded = succeeded - (old.state = 'succeeded'),
        failed = failed - (old.state = 'failed'),
        cancelled = cancelled - (old.state = 'cancelled')
    WHERE queue = old.queue;
END;
CREATE INDEX dependencies_parent ON dependencies (parent);
CREATE INDEX requests_age ON requests (created_at);
CREATE INDEX shutdowns_outcome ON shutdowns (host, outcome);
CREATE INDEX untold_wide ON untold (wide);
CREATE VIEW backlog AS
    SELECT (SELECT coalesce(sum(live), 0) FROM tallies)
           + (SELECT coalesce(sum(jobs), 0) FROM batches WHERE state = 'accepted') AS jobs;
CREATE INDEX jobs_relative ON jobs (clock) WHERE clock IS NOT NULL AND finished_at IS NULL;
CREATE INDEX jobs_children ON jobs (parent) WHERE parent IS NOT NULL;
CREATE INDEX jobs_parked ON jobs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX follow_ups_age ON follow_ups (since);
CREATE INDEX tags_jobs ON tags (tag, job);
CREATE INDEX jobs_failures ON jobs (cause, task, finished_at)
    WHERE state = 'failed' AND cause IS NOT NULL;
CREATE INDEX jobs_aside ON jobs (state || coalesce(' ' || waiting || ' ' || queue, ''))
    WHERE coalesce(waiting, error) IS NOT NULL;
CREATE INDEX marks_block ON marks (block);
CREATE INDEX activity_queue ON activity (queue, at);
CREATE INDEX schedules_due ON schedules (next_at) WHERE owner IS NOT NULL AND enabled = 1;
CREATE INDEX schedules_ticked ON schedules (last_tick) WHERE owner IS NOT NULL AND enabled = 1;
CREATE INDEX schedules_owned ON schedules (owner, name) WHERE owner IS NOT NULL;
CREATE INDEX jobs_scheduled ON jobs (schedule, finished_at) WHERE schedule IS NOT NULL;
CREATE INDEX jobs_successors ON jobs (follows) WHERE follows IS NOT NULL;
CREATE UNIQUE INDEX jobs_unique ON jobs (task, unique_key, (follows IS NULL))
    WHERE unique_key IS NOT NULL AND finished_at IS NULL;
CREATE INDEX unreported_age ON unreported (first_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('nodes',2);
INSERT INTO "sqlite_sequence" VALUES('shutdowns',1);
INSERT INTO "sqlite_sequence" VALUES('jobs',11);
COMMIT;
