SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA qdaemon;


CREATE FUNCTION qdaemon.ask_for_survey() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_notify('qdaemon', 'survey');
    RETURN NULL;
END $$;


CREATE FUNCTION qdaemon.gather_tallies() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    part tally_parts;
BEGIN
    FOR part IN
        DELETE FROM tally_parts
        WHERE (session, queue) IN (SELECT session, queue FROM tally_parts FOR UPDATE SKIP LOCKED)
        RETURNING *
    LOOP
        PERFORM tally(part.queue, 'live', part.live),
                tally(part.queue, 'succeeded', part.succeeded),
                tally(part.queue, 'failed', part.failed),
                tally(part.queue, 'cancelled', part.cancelled);
    END LOOP;
END $$;


CREATE FUNCTION qdaemon.jobs_deleted() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM tally(queue, CASE WHEN finished_at IS NULL THEN 'live' ELSE state END, -count(*))
    FROM removed WHERE waiting IS DISTINCT FROM 'inbox'
    GROUP BY queue, CASE WHEN finished_at IS NULL THEN 'live' ELSE state END;
    RETURN NULL;
END $$;


CREATE FUNCTION qdaemon.jobs_inserted() RETURNS trigger
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'auto'
    AS $$
BEGIN
    PERFORM tally(queue, CASE WHEN finished_at IS NULL THEN 'live' ELSE state END, count(*))
    FROM added WHERE waiting IS DISTINCT FROM 'inbox'
    GROUP BY queue, CASE WHEN finished_at IS NULL THEN 'live' ELSE state END;

    PERFORM pg_notify('qdaemon', news) FROM (
        SELECT DISTINCT CASE WHEN waiting IN ('task', 'inbox') THEN 'survey' ELSE 'work' END AS news
        FROM added
    ) AS each;
    RETURN NULL;
END $$;


CREATE FUNCTION qdaemon.jobs_updated() RETURNS trigger
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'auto'
    AS $$
DECLARE
    holder bigint;
    news text;
BEGIN
    PERFORM tally(queue, state, sum(n)) FROM (
        SELECT queue, CASE WHEN finished_at IS NULL THEN 'live' ELSE state END AS state, 1 AS n
        FROM added WHERE waiting IS DISTINCT FROM 'inbox'
        UNION ALL
        SELECT queue, CASE WHEN finished_at IS NULL THEN 'live' ELSE state END, -1
        FROM removed WHERE waiting IS DISTINCT FROM 'inbox'
    ) AS changes GROUP BY queue, state HAVING sum(n) <> 0;

    SELECT max(node) FILTER (WHERE state = 'running' AND cancel = 0),
           CASE WHEN bool_or(cancel = 1 OR waiting = 'task') THEN 'survey'
                WHEN bool_or(state = 'queued') THEN 'work' END
    INTO holder, news FROM added;
    IF news IS NOT NULL THEN
        PERFORM pg_notify('qdaemon', news);
    END IF;

    -- Nobody would ever recover a job claimed by a node that has been struck off.
    IF holder IS NOT NULL THEN
        PERFORM FROM nodes WHERE id = holder FOR KEY SHARE;
        IF NOT FOUND THEN
            RAISE 'node % has lost its lease', holder;
        END IF;
    END IF;
    RETURN NULL;
END $$;


CREATE FUNCTION qdaemon.note_whereabouts() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO whereabouts VALUES (new.id, new.host, new.hostname) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;


CREATE FUNCTION qdaemon.submit(owner bigint, tasks text[], payloads text[], options text[]) RETURNS bigint[]
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'qdaemon', 'pg_temp'
    AS $$
    WITH given AS MATERIALIZED (
        SELECT nextval(pg_get_serial_sequence('qdaemon.jobs', 'id')) AS id, task,
               payload::json::text AS payload, overrides::json::text AS overrides
        FROM unnest(tasks, payloads, options) AS given (task, payload, overrides)
    ), stored AS (
        INSERT INTO jobs (id, waiting, queue, priority, task, owner, created_at, due_at, options,
                          payload)
        SELECT id, 'inbox', 'default', 0, task, owner, now, now, overrides,
               CASE WHEN octet_length(payload) > 2048 THEN '' ELSE payload END
        FROM given, date_part('epoch', clock_timestamp()) AS now
    ), apart AS (
        INSERT INTO large_values
        SELECT id, 'payload', octet_length(payload), payload FROM given
        WHERE octet_length(payload) > 2048
    )
    SELECT coalesce(array_agg(id ORDER BY id), '{}') FROM given
$$;


CREATE FUNCTION qdaemon.tally(name text, state text, n bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO tally_parts AS t (queue, live, succeeded, failed, cancelled)
    VALUES (name, n * (state = 'live')::int, n * (state = 'succeeded')::int,
            n * (state = 'failed')::int, n * (state = 'cancelled')::int)
    ON CONFLICT (session, queue) DO UPDATE SET
        live = t.live + excluded.live, succeeded = t.succeeded + excluded.succeeded,
        failed = t.failed + excluded.failed, cancelled = t.cancelled + excluded.cancelled;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE qdaemon.activity (
    queue text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    backlog bigint NOT NULL
)
WITH (vacuum_truncate=off);


CREATE TABLE qdaemon.attempts (
    job bigint NOT NULL,
    attempt integer NOT NULL,
    outcome text NOT NULL,
    started_at double precision NOT NULL,
    finished_at double precision NOT NULL,
    error text,
    output text
);


CREATE TABLE qdaemon.batches (
    id bigint NOT NULL,
    node bigint NOT NULL,
    state text NOT NULL,
    owner bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    parent bigint,
    spawn bigint,
    jobs integer NOT NULL,
    receipt text NOT NULL
)
WITH (vacuum_truncate=off);


CREATE TABLE qdaemon.tally_parts (
    session integer DEFAULT pg_backend_pid() NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    live bigint NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    cancelled bigint NOT NULL
)
WITH (fillfactor='20', vacuum_truncate=off);


CREATE VIEW qdaemon.backlog AS
 SELECT (( SELECT COALESCE(sum(tally_parts.live), (0)::numeric) AS "coalesce"
           FROM qdaemon.tally_parts) + (( SELECT COALESCE(sum(batches.jobs), (0)::bigint) AS "coalesce"
           FROM qdaemon.batches
          WHERE (batches.state = 'accepted'::text)))::numeric) AS jobs;


CREATE TABLE qdaemon.batch_parts (
    batch bigint NOT NULL,
    start integer NOT NULL,
    part text NOT NULL
)
WITH (vacuum_truncate=off);
ALTER TABLE ONLY qdaemon.batch_parts ALTER COLUMN part SET STORAGE EXTERNAL;


ALTER TABLE qdaemon.batches ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME qdaemon.batches_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE qdaemon.clock (
    shift double precision NOT NULL
);


CREATE TABLE qdaemon.compatibility (
    format integer NOT NULL,
    oldest_format integer NOT NULL
);


CREATE TABLE qdaemon.declarations (
    name text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL,
    host text NOT NULL
);


CREATE TABLE qdaemon.dependencies (
    job bigint NOT NULL,
    parent bigint NOT NULL
);


CREATE TABLE qdaemon.follow_ups (
    job bigint NOT NULL,
    what text NOT NULL,
    done_up_to bigint NOT NULL,
    since double precision NOT NULL
)
WITH (vacuum_truncate=off);


CREATE TABLE qdaemon.jobs (
    id bigint NOT NULL,
    state text DEFAULT 'queued'::text NOT NULL COLLATE pg_catalog."C",
    waiting text COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    priority integer NOT NULL,
    task text NOT NULL COLLATE pg_catalog."C",
    owner bigint NOT NULL,
    unique_key text COLLATE pg_catalog."C",
    limit_key text COLLATE pg_catalog."C",
    gate text COLLATE pg_catalog."C",
    schedule text COLLATE pg_catalog."C",
    node bigint,
    claim bigint,
    rerun integer DEFAULT 1 NOT NULL,
    cancel integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    interruptions integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    own_crashes integer DEFAULT 0 NOT NULL,
    created_at double precision NOT NULL,
    due_at double precision NOT NULL,
    expires_at double precision,
    started_at double precision,
    finished_at double precision,
    saved_at double precision,
    progress text,
    options text,
    error text,
    payload text NOT NULL,
    saved text,
    result text,
    clock double precision,
    parent bigint,
    spawn bigint,
    awaits bigint,
    wake_at double precision,
    parks integer DEFAULT 0 NOT NULL,
    cause text COLLATE pg_catalog."C",
    follows bigint
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000', vacuum_index_cleanup='on', vacuum_truncate=off);


ALTER TABLE qdaemon.jobs ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME qdaemon.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE qdaemon.large_values (
    job bigint NOT NULL,
    field text NOT NULL COLLATE pg_catalog."C",
    size bigint NOT NULL,
    value text NOT NULL
);
ALTER TABLE ONLY qdaemon.large_values ALTER COLUMN value SET STORAGE EXTERNAL;


CREATE TABLE qdaemon.marks (
    name text NOT NULL COLLATE pg_catalog."C",
    block bigint NOT NULL
)
WITH (vacuum_truncate=off);


CREATE TABLE qdaemon.migrations (
    version integer NOT NULL
);


CREATE TABLE qdaemon.needs (
    parent bigint NOT NULL,
    job bigint NOT NULL
);


CREATE TABLE qdaemon.nodes (
    id bigint NOT NULL,
    host text NOT NULL,
    hostname text NOT NULL,
    pid integer NOT NULL,
    version text NOT NULL,
    release text,
    state text NOT NULL,
    cause text,
    started_at double precision NOT NULL,
    changed_at double precision NOT NULL,
    seen_at double precision NOT NULL,
    lease_until double precision,
    tasks text DEFAULT '[]'::text NOT NULL,
    recovered integer DEFAULT 0 NOT NULL
);


ALTER TABLE qdaemon.nodes ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME qdaemon.nodes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE qdaemon.notifiers (
    host text NOT NULL,
    gathered_at double precision NOT NULL
);


CREATE TABLE qdaemon.paused_queues (
    queue text NOT NULL
);


CREATE TABLE qdaemon.periods (
    zone bigint NOT NULL,
    writer bigint NOT NULL,
    earliest double precision NOT NULL,
    latest double precision NOT NULL
)
WITH (vacuum_truncate=off);


CREATE TABLE qdaemon.rates (
    gate text NOT NULL,
    next_at double precision NOT NULL
);


CREATE TABLE qdaemon.records (
    id bigint NOT NULL,
    job bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    began_at double precision NOT NULL,
    ended_at double precision,
    outcome text,
    until double precision,
    clock double precision,
    children integer DEFAULT 0 NOT NULL,
    succeeded integer DEFAULT 0 NOT NULL,
    failed integer DEFAULT 0 NOT NULL,
    result_bytes bigint DEFAULT 0 NOT NULL,
    size integer DEFAULT 0 NOT NULL,
    value text
)
WITH (vacuum_truncate=off);


ALTER TABLE qdaemon.records ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME qdaemon.records_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE qdaemon.requests (
    owner bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL,
    receipt text NOT NULL,
    created_at double precision NOT NULL
);


CREATE TABLE qdaemon.schedules (
    name text NOT NULL COLLATE pg_catalog."C",
    timing text NOT NULL,
    last_tick double precision NOT NULL,
    last_success double precision,
    owner bigint,
    task text,
    options text,
    overlap integer DEFAULT 0 NOT NULL,
    jitter double precision DEFAULT 0 NOT NULL,
    enabled integer DEFAULT 1 NOT NULL,
    next_at double precision,
    missed_overlap bigint DEFAULT 0 NOT NULL,
    missed_late bigint DEFAULT 0 NOT NULL,
    missed_refused bigint DEFAULT 0 NOT NULL,
    missed_in_a_row bigint DEFAULT 0 NOT NULL,
    problem text,
    payload text
);


CREATE TABLE qdaemon.shutdowns (
    id bigint NOT NULL,
    host text NOT NULL,
    outcome text NOT NULL,
    report text NOT NULL
);


ALTER TABLE qdaemon.shutdowns ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME qdaemon.shutdowns_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE qdaemon.tags (
    job bigint NOT NULL,
    tag text NOT NULL COLLATE pg_catalog."C"
)
WITH (vacuum_truncate=off);


CREATE VIEW qdaemon.tallies AS
 SELECT parts.queue,
    (sum(parts.live))::bigint AS live,
    (sum(parts.succeeded))::bigint AS succeeded,
    (sum(parts.failed))::bigint AS failed,
    (sum(parts.cancelled))::bigint AS cancelled
   FROM ( SELECT tally_parts.queue,
            tally_parts.live,
            tally_parts.succeeded,
            tally_parts.failed,
            tally_parts.cancelled
           FROM qdaemon.tally_parts
        UNION ALL
         SELECT jobs.queue,
            1,
            0,
            0,
            0
           FROM qdaemon.jobs
          WHERE (jobs.waiting = 'inbox'::text)) parts
  GROUP BY parts.queue;


CREATE TABLE qdaemon.uncounted (
    id bigint NOT NULL,
    host text NOT NULL,
    runs text NOT NULL
)
WITH (vacuum_truncate=off);


ALTER TABLE qdaemon.uncounted ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME qdaemon.uncounted_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE qdaemon.unreported (
    id bigint NOT NULL,
    host text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    schedule text NOT NULL COLLATE pg_catalog."C",
    cause text NOT NULL COLLATE pg_catalog."C",
    jobs bigint NOT NULL,
    first_at double precision NOT NULL,
    last_at double precision NOT NULL,
    job bigint NOT NULL,
    error text,
    output text
)
WITH (vacuum_truncate=off);


ALTER TABLE qdaemon.unreported ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME qdaemon.unreported_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE qdaemon.untold (
    parent bigint NOT NULL,
    wide integer NOT NULL,
    told_up_to bigint NOT NULL
)
WITH (vacuum_truncate=off);


CREATE TABLE qdaemon.whereabouts (
    node bigint NOT NULL,
    host text NOT NULL,
    hostname text NOT NULL
);


COPY qdaemon.activity (queue, at, succeeded, failed, backlog) FROM stdin;
\.


COPY qdaemon.attempts (job, attempt, outcome, started_at, finished_at, error, output) FROM stdin;
2	1	failed	1798601832.771017	1798601832.7720852	{"code":"exception","message":"ValueError: boom","traceback":"Traceback (most recent call last):\\n  File \\"/srv/app/jobs.py\\", line 60, in fail\\n    raise ValueError(message)\\nValueError: boom"}	\N
2	2	failed	1798601832.821035	1798601832.8286514	{"code":"exception","message":"ValueError: boom","traceback":"Traceback (most recent call last):\\n  File \\"/srv/app/jobs.py\\", line 60, in fail\\n    raise ValueError(message)\\nValueError: boom"}	\N
3	1	failed	1798601832.8216088	1798601832.835855	{"code":"exit_status","message":"exited with status 3","exit_status":3}	\N
\.


COPY qdaemon.batch_parts (batch, start, part) FROM stdin;
\.


COPY qdaemon.batches (id, node, state, owner, key, parent, spawn, jobs, receipt) FROM stdin;
\.


COPY qdaemon.clock (shift) FROM stdin;
0
\.


COPY qdaemon.compatibility (format, oldest_format) FROM stdin;
2	2
\.


COPY qdaemon.declarations (name, task, value, host) FROM stdin;
\.


COPY qdaemon.dependencies (job, parent) FROM stdin;
6	5
\.


COPY qdaemon.follow_ups (job, what, done_up_to, since) FROM stdin;
\.


COPY qdaemon.jobs (id, state, waiting, queue, priority, task, owner, unique_key, limit_key, gate, schedule, node, claim, rerun, cancel, attempts, failures, interruptions, crashes, own_crashes, created_at, due_at, expires_at, started_at, finished_at, saved_at, progress, options, error, payload, saved, result, clock, parent, spawn, awaits, wake_at, parks, cause, follows) FROM stdin;
1	succeeded	\N	default	0	jobs.echo	0	\N	\N	\N	\N	2	3	1	0	1	0	0	0	0	1798601832.660743	1798601832.660743	\N	1798601832.713764	1798601832.7139106	\N	\N	\N	\N	[[{"text":"it's \\u2603\\n","number":9007199254740993}],{}]	\N	{"text":"it's \\u2603\\n","number":9007199254740993}	\N	\N	\N	\N	\N	0	\N	\N
2	failed	\N	default	0	jobs.fail	0	\N	\N	\N	\N	2	7	1	0	2	2	0	0	0	1798601832.740509	1798601832.7889178	\N	1798601832.802435	1798601832.838086	\N	\N	{"retries":1,"backoff":0.01}	{"code":"exception","message":"ValueError: boom","traceback":"Traceback (most recent call last):\\n  File \\"/srv/app/jobs.py\\", line 60, in fail\\n    raise ValueError(message)\\nValueError: boom"}	[[],{}]	\N	\N	0	\N	\N	\N	\N	0	ValueError	\N
3	failed	\N	default	0	(command)	0	\N	\N	\N	\N	2	7	1	0	1	1	0	0	0	1798601832.802435	1798601832.802435	\N	1798601832.802435	1798601832.879534	\N	\N	\N	{"code":"exit_status","message":"exited with status 3","exit_status":3}	[["sh","-c","exit 3"],{}]	\N	\N	\N	\N	\N	\N	\N	0	exit_status	\N
4	cancelled	\N	default	0	jobs.echo	0	\N	\N	\N	\N	\N	\N	1	0	0	0	0	0	0	1798601832.838086	7258118400	\N	\N	1798601832.945245	\N	\N	{"start_at":"2200-01-01T00:00:00+00:00"}	{"code":"cancelled","message":"cancelled on request"}	[[],{}]	\N	\N	\N	\N	\N	\N	\N	0	cancelled	\N
5	queued	delay	default	0	jobs.echo	0	only	\N	\N	\N	\N	\N	1	0	0	0	0	0	0	1798601832.993351	7258118400	\N	\N	\N	\N	\N	{"start_at":"2200-01-01T00:00:00+00:00","unique":"only"}	\N	[[],{}]	\N	\N	\N	\N	\N	\N	\N	0	\N	\N
6	queued	after	default	0	jobs.echo	0	\N	\N	\N	\N	\N	\N	1	0	0	0	0	0	0	1798601833.006898	1798601833.006898	\N	\N	\N	\N	\N	{"after":[5]}	\N	[[],{}]	\N	\N	\N	\N	\N	\N	\N	0	\N	\N
7	queued	task	default	0	later.task	0	\N	\N	\N	\N	\N	\N	1	0	0	0	0	0	0	1798601833.020571	1798601833.020571	\N	\N	\N	\N	\N	\N	\N	[[],{}]	\N	\N	\N	\N	\N	\N	\N	0	\N	\N
8	queued	\N	held	0	jobs.mark	0	\N	\N	\N	\N	\N	\N	1	0	0	0	0	0	0	1798601833.028257	1798601833.028257	\N	\N	\N	\N	\N	{"queue":"held"}	\N	[["last"],{}]	\N	\N	\N	\N	\N	\N	\N	0	\N	\N
9	queued	\N	held	5	jobs.mark	0	\N	\N	task:jobs.mark	\N	\N	\N	1	0	0	0	0	0	0	1798601833.070971	1798601833.070971	\N	\N	\N	\N	\N	{"queue":"held","priority":5,"concurrency":1,"rate":"9/s"}	\N	[["first"],{}]	\N	\N	\N	\N	\N	\N	\N	0	\N	\N
10	running	\N	default	0	extra.resume	0	\N	\N	\N	\N	2	16	1	0	0	0	0	0	0	1798601833.091411	1798601833.091411	\N	1798601833.091411	\N	1798601833.109068	\N	\N	\N	[[],{}]	{"row":7}	\N	\N	\N	\N	\N	\N	0	\N	\N
11	running	\N	default	0	jobs.hold	0	\N	\N	\N	\N	2	18	0	0	0	0	0	0	0	1798601833.122838	1798601833.122838	\N	1798601833.122838	\N	\N	\N	{"rerun":false}	\N	[["once"],{}]	\N	\N	\N	\N	\N	\N	\N	0	\N	\N
\.


COPY qdaemon.large_values (job, field, size, value) FROM stdin;
\.


COPY qdaemon.marks (name, block) FROM stdin;
owner 0	0
queue default	0
task jobs.echo	0
state succeeded	0
task jobs.fail	0
error ValueError	0
task (command)	0
error exit_status	0
error cancelled	0
task later.task	0
queue held	0
task jobs.mark	0
task extra.resume	0
task jobs.hold	0
\.


COPY qdaemon.migrations (version) FROM stdin;
1
2
\.


COPY qdaemon.needs (parent, job) FROM stdin;
\.


COPY qdaemon.nodes (id, host, hostname, pid, version, release, state, cause, started_at, changed_at, seen_at, lease_until, tasks, recovered) FROM stdin;
2	c43e453e1d674b46	web1	27741	0.1.0	/srv/app	running	\N	1798601832.462615	1798601832.525397	1798601832.89696	1798601836.896963	["(command)","extra.resume","jobs.add","jobs.echo","jobs.fail","jobs.hold","jobs.mark","jobs.nap"]	0
\.


COPY qdaemon.notifiers (host, gathered_at) FROM stdin;
\.


COPY qdaemon.paused_queues (queue) FROM stdin;
held
\.


COPY qdaemon.periods (zone, writer, earliest, latest) FROM stdin;
0	3696385460316192501	1798601832.660743	1798605432.660743
\.


COPY qdaemon.rates (gate, next_at) FROM stdin;
\.


COPY qdaemon.records (id, job, name, kind, began_at, ended_at, outcome, until, clock, children, succeeded, failed, result_bytes, size, value) FROM stdin;
\.


COPY qdaemon.requests (owner, key, digest, receipt, created_at) FROM stdin;
0	18f5ead65fa8adf9452b32a643703ec8	99fc4bd40b905334b7e7bb32	[[[1,2]],[],1798601832.660743]	1798601832.660743
0	18f5ead66352c43a3e9d523fd8f6a3be	a5de2333c9629423f0360cce	[[[2,3]],[],1798601832.740509]	1798601832.740509
0	18f5ead66733240eca7b2a42b972e2c8	6ff225bdf981ff9d978044db	[[[3,4]],[],1798601832.802435]	1798601832.802435
0	18f5ead669b0faa1cd7aae6f392ca29b	9c355a999ddd7fa523e41580	[[[4,5]],[],1798601832.838086]	1798601832.838086
0	18f5ead673e8d3544e679bcab9c0b977	8a5ddb4ef6774042f4081520	[[[5,6]],[],1798601832.993351]	1798601832.993351
0	18f5ead674b7ea9dcbff16c6af63671e	f9fc5d4844fe4430c56dfab1	[[[6,7]],[],1798601833.006898]	1798601833.006898
0	18f5ead675455b220ef40f4894737e47	2822a74b5fc8a82a93dd5a29	[[[7,8]],[],1798601833.020571]	1798601833.020571
0	18f5ead675fdab1374c2f9bfc304c795	07ed33e4ff011c5b6be48c4d	[[[8,9]],[],1798601833.028257]	1798601833.028257
0	18f5ead67866de0c73cec9c20e6e734c	20f1718580d7c90b458dfe13	[[[9,10]],[],1798601833.070971]	1798601833.070971
0	18f5ead6796fab66e7c6b4d0ca71eba9	4d373f63221baded466997d8	[[[10,11]],[],1798601833.091411]	1798601833.091411
0	18f5ead67ae1f044dfafadbc82f2b602	68dc8ae5b227f17cb3fe18f3	[[[11,12]],[],1798601833.122838]	1798601833.122838
\.


COPY qdaemon.schedules (name, timing, last_tick, last_success, owner, task, options, overlap, jitter, enabled, next_at, missed_overlap, missed_late, missed_refused, missed_in_a_row, problem, payload) FROM stdin;
yearly	0 0 1 1 * None	1798601830.404051	\N	\N	\N	\N	0	0	1	1798761600	0	0	0	0	\N	\N
\.


COPY qdaemon.shutdowns (id, host, outcome, report) FROM stdin;
1	c43e453e1d674b46	clean	{"outcome":"clean","cause":"SIGTERM from pid 27019 (python)","pid":27537,"started_at":1798601830.487969,"duration":0.0623,"deadline":25.0,"phases":{"drain":0.0498,"cut_off":0.0,"flush":0.0107},"jobs":{"finished":0,"yielded":0,"interrupted":0},"interrupted":[]}
\.


COPY qdaemon.tags (job, tag) FROM stdin;
\.


COPY qdaemon.tally_parts (session, queue, live, succeeded, failed, cancelled) FROM stdin;
27865	held	2	0	0	0
27865	default	5	1	2	1
\.


COPY qdaemon.uncounted (id, host, runs) FROM stdin;
\.


COPY qdaemon.unreported (id, host, task, schedule, cause, jobs, first_at, last_at, job, error, output) FROM stdin;
\.


COPY qdaemon.untold (parent, wide, told_up_to) FROM stdin;
\.


COPY qdaemon.whereabouts (node, host, hostname) FROM stdin;
1	c43e453e1d674b46	web1
2	c43e453e1d674b46	web1
\.


SELECT pg_catalog.setval('qdaemon.batches_id_seq', 1, false);


SELECT pg_catalog.setval('qdaemon.jobs_id_seq', 11, true);


SELECT pg_catalog.setval('qdaemon.nodes_id_seq', 2, true);


SELECT pg_catalog.setval('qdaemon.records_id_seq', 1, false);


SELECT pg_catalog.setval('qdaemon.shutdowns_id_seq', 1, true);


SELECT pg_catalog.setval('qdaemon.uncounted_id_seq', 1, false);


SELECT pg_catalog.setval('qdaemon.unreported_id_seq', 1, false);


ALTER TABLE ONLY qdaemon.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (job, attempt);


ALTER TABLE ONLY qdaemon.batch_parts
    ADD CONSTRAINT batch_parts_pkey PRIMARY KEY (batch, start);


ALTER TABLE ONLY qdaemon.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY (id);


ALTER TABLE ONLY qdaemon.declarations
    ADD CONSTRAINT declarations_pkey PRIMARY KEY (name, task);


ALTER TABLE ONLY qdaemon.dependencies
    ADD CONSTRAINT dependencies_pkey PRIMARY KEY (job, parent);


ALTER TABLE ONLY qdaemon.follow_ups
    ADD CONSTRAINT follow_ups_pkey PRIMARY KEY (job, what);


ALTER TABLE ONLY qdaemon.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);


ALTER TABLE ONLY qdaemon.large_values
    ADD CONSTRAINT large_values_pkey PRIMARY KEY (job, field);


ALTER TABLE ONLY qdaemon.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);


ALTER TABLE ONLY qdaemon.needs
    ADD CONSTRAINT needs_pkey PRIMARY KEY (parent, job);


ALTER TABLE ONLY qdaemon.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);


ALTER TABLE ONLY qdaemon.notifiers
    ADD CONSTRAINT notifiers_pkey PRIMARY KEY (host);


ALTER TABLE ONLY qdaemon.paused_queues
    ADD CONSTRAINT paused_queues_pkey PRIMARY KEY (queue);


ALTER TABLE ONLY qdaemon.periods
    ADD CONSTRAINT periods_pkey PRIMARY KEY (zone, writer);


ALTER TABLE ONLY qdaemon.rates
    ADD CONSTRAINT rates_pkey PRIMARY KEY (gate);


ALTER TABLE ONLY qdaemon.records
    ADD CONSTRAINT records_job_name_kind_key UNIQUE (job, name, kind);


ALTER TABLE ONLY qdaemon.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (id);


ALTER TABLE ONLY qdaemon.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (owner, key);


ALTER TABLE ONLY qdaemon.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (name);


ALTER TABLE ONLY qdaemon.shutdowns
    ADD CONSTRAINT shutdowns_pkey PRIMARY KEY (id);


ALTER TABLE ONLY qdaemon.tags
    ADD CONSTRAINT tags_pkey PRIMARY KEY (job, tag);


ALTER TABLE ONLY qdaemon.tally_parts
    ADD CONSTRAINT tally_parts_pkey PRIMARY KEY (session, queue);


ALTER TABLE ONLY qdaemon.uncounted
    ADD CONSTRAINT uncounted_pkey PRIMARY KEY (id);


ALTER TABLE ONLY qdaemon.unreported
    ADD CONSTRAINT unreported_host_task_schedule_cause_key UNIQUE (host, task, schedule, cause);


ALTER TABLE ONLY qdaemon.unreported
    ADD CONSTRAINT unreported_pkey PRIMARY KEY (id);


ALTER TABLE ONLY qdaemon.untold
    ADD CONSTRAINT untold_pkey PRIMARY KEY (parent);


ALTER TABLE ONLY qdaemon.whereabouts
    ADD CONSTRAINT whereabouts_pkey PRIMARY KEY (node);


CREATE INDEX activity_queue ON qdaemon.activity USING btree (queue, at);


CREATE INDEX dependencies_parent ON qdaemon.dependencies USING btree (parent, job);


CREATE INDEX follow_ups_age ON qdaemon.follow_ups USING btree (since, job);


CREATE INDEX jobs_aside ON qdaemon.jobs USING btree (((state || COALESCE((((' '::text || waiting) || ' '::text) || queue), ''::text))), id) WHERE (COALESCE(waiting, error) IS NOT NULL);


CREATE INDEX jobs_children ON qdaemon.jobs USING btree (parent, id) WHERE (parent IS NOT NULL);


CREATE INDEX jobs_expiring ON qdaemon.jobs USING btree (expires_at) WHERE ((expires_at IS NOT NULL) AND (state = 'queued'::text));


CREATE INDEX jobs_failures ON qdaemon.jobs USING btree (cause, task, finished_at) WHERE ((state = 'failed'::text) AND (cause IS NOT NULL));


CREATE INDEX jobs_finished ON qdaemon.jobs USING btree (state, finished_at, id) WHERE (finished_at IS NOT NULL);


CREATE INDEX jobs_gated ON qdaemon.jobs USING btree (gate, waiting, queue, priority DESC, id) WHERE ((gate IS NOT NULL) AND (finished_at IS NULL));


CREATE INDEX jobs_held ON qdaemon.jobs USING btree (node, id) WHERE (state = 'running'::text);


CREATE INDEX jobs_inbox ON qdaemon.jobs USING btree (id) WHERE (waiting = 'inbox'::text);


CREATE INDEX jobs_parked ON qdaemon.jobs USING btree (wake_at) WHERE (wake_at IS NOT NULL);


CREATE INDEX jobs_ready ON qdaemon.jobs USING btree (queue, priority DESC, id) WHERE ((state = 'queued'::text) AND (waiting IS NULL));


CREATE INDEX jobs_relative ON qdaemon.jobs USING btree (clock) WHERE ((clock IS NOT NULL) AND (finished_at IS NULL));


CREATE INDEX jobs_scheduled ON qdaemon.jobs USING btree (schedule, finished_at, id) WHERE (schedule IS NOT NULL);


CREATE INDEX jobs_successors ON qdaemon.jobs USING btree (follows) WHERE (follows IS NOT NULL);


CREATE INDEX jobs_timed ON qdaemon.jobs USING btree (due_at) WHERE (waiting = ANY (ARRAY['delay'::text, 'retry'::text, 'rate'::text]));


CREATE UNIQUE INDEX jobs_unique ON qdaemon.jobs USING btree (task, unique_key, ((follows IS NULL))) WHERE ((unique_key IS NOT NULL) AND (finished_at IS NULL));


CREATE INDEX jobs_unknown ON qdaemon.jobs USING btree (task) WHERE (waiting = 'task'::text);


CREATE INDEX marks_block ON qdaemon.marks USING btree (block);


CREATE INDEX marks_name ON qdaemon.marks USING btree (name, block);


CREATE INDEX requests_age ON qdaemon.requests USING btree (created_at);


CREATE INDEX schedules_due ON qdaemon.schedules USING btree (next_at) WHERE ((owner IS NOT NULL) AND (enabled = 1));


CREATE INDEX schedules_owned ON qdaemon.schedules USING btree (owner, name) WHERE (owner IS NOT NULL);


CREATE INDEX schedules_ticked ON qdaemon.schedules USING btree (last_tick) WHERE ((owner IS NOT NULL) AND (enabled = 1));


CREATE INDEX shutdowns_outcome ON qdaemon.shutdowns USING btree (host, outcome);


CREATE INDEX tags_jobs ON qdaemon.tags USING btree (tag, job);


CREATE INDEX unreported_age ON qdaemon.unreported USING btree (first_at);


CREATE INDEX untold_wide ON qdaemon.untold USING btree (wide, parent);


CREATE TRIGGER changed AFTER INSERT OR DELETE OR UPDATE OF state, tasks ON qdaemon.nodes FOR EACH ROW EXECUTE FUNCTION qdaemon.ask_for_survey();


CREATE TRIGGER changed AFTER INSERT OR DELETE ON qdaemon.paused_queues FOR EACH ROW EXECUTE FUNCTION qdaemon.ask_for_survey();


CREATE TRIGGER changed AFTER UPDATE OF timing, enabled ON qdaemon.schedules FOR EACH ROW WHEN ((new.owner IS NOT NULL)) EXECUTE FUNCTION qdaemon.ask_for_survey();


CREATE TRIGGER deleted AFTER DELETE ON qdaemon.jobs REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION qdaemon.jobs_deleted();


CREATE TRIGGER inserted AFTER INSERT ON qdaemon.jobs REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION qdaemon.jobs_inserted();


CREATE TRIGGER joined AFTER INSERT ON qdaemon.nodes FOR EACH ROW EXECUTE FUNCTION qdaemon.note_whereabouts();


CREATE TRIGGER updated AFTER UPDATE ON qdaemon.jobs REFERENCING OLD TABLE AS removed NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION qdaemon.jobs_updated();


REVOKE ALL ON FUNCTION qdaemon.submit(owner bigint, tasks text[], payloads text[], options text[]) FROM PUBLIC;


