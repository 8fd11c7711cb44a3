"""Each system that is measured, and how it is run."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class System:
    name: str
    app: str  # Its module in `apps`.
    store: str  # sqlite, redis or postgres
    worker: str  # The command line. `{store}` is the store's address, and `{pool}` is `pool`.
    backlog: int  # A few seconds' worth of no-op jobs.
    pool: str = ""  # The words that say how many workers there are.
    pool_of_four: str = ""
    pools_to_try: tuple[str, ...] = ()  # A run first finds the fastest of these.
    tuned: bool = False  # Tells the app to use its best settings.
    env: tuple[tuple[str, str], ...] = ()
    install: str | None = None  # Makes its tables.
    code: str | None = None  # A directory with a qdaemon to run in place of the installed one.
    virtualenv: str | None = None  # What follows `.venv` in its name, unless it is the running one.

    def tune(self, label, more, backlog, pools, **changes):
        worker, name = f"{self.worker} {more}", f"{self.name}, {label}"
        changes = {"backlog": backlog, "pools_to_try": tuple(pools), "tuned": True} | changes
        return replace(self, name=name, worker=worker, **changes)


QDAEMON = System("qdaemon", "on_qdaemon", "sqlite", "qdaemon run", 100_000)
HUEY = System(
    *("Huey", "on_huey", "sqlite", "huey_consumer on_huey.huey {pool}", 6000), pool_of_four="-w 4"
)
CELERY = System(
    *("Celery", "on_celery", "redis", "celery -A on_celery worker {pool}", 2000),
    pool_of_four="-c 4",
)
DRAMATIQ = System("Dramatiq", "on_dramatiq", "redis", "dramatiq on_dramatiq {pool}", 5000)
RQ = System(
    *("RQ", "on_rq", "redis", "rq {pool} -u {store}", 200),
    pool="worker",
    pool_of_four="worker-pool -n 4",
)

_QUICK_HUEY = "-q -g TERM -d 0.01 -m 0.05"
_HUEY_POOLS = ("-w 1", "-w 2", "-w 4", "-w 2 -k process")
ONE_HOST = [
    QDAEMON,
    HUEY,
    HUEY.tune("tuned", _QUICK_HUEY, 8000, _HUEY_POOLS),
    HUEY.tune("unsynced", _QUICK_HUEY, 25_000, _HUEY_POOLS, env=(("BENCH_UNSYNCED", "1"),)),
    CELERY,
    CELERY.tune(
        "tuned",
        "--prefetch-multiplier 256 --without-gossip --without-mingle --without-heartbeat",
        2500,
        ("-P solo", "-P threads -c 2", "-P threads -c 4", "-c 1", "-c 2", "-c 4"),
    ),
    DRAMATIQ,
    DRAMATIQ.tune(
        *("tuned", "", 10_000, ("-p 1 -t 1", "-p 1 -t 4", "-p 2 -t 1", "-p 2 -t 4", "-p 2 -t 8")),
        env=(("dramatiq_queue_prefetch", "256"), ("dramatiq_worker_timeout", "100")),
    ),
    RQ,
    RQ.tune(
        *("tuned", "-q -w rq.worker.SimpleWorker", 1000),
        ("worker", "worker-pool -n 2", "worker-pool -n 4"),
    ),
]

QDAEMON_ON_POSTGRES = replace(QDAEMON, name="qdaemon, PostgreSQL", store="postgres", backlog=30_000)
QDAEMON_ON = {"sqlite": QDAEMON, "postgres": QDAEMON_ON_POSTGRES}
DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
FREE_THREADED = replace(QDAEMON, name="qdaemon, free-threaded", virtualenv="-python3.14t")

PROCRASTINATE = System(
    *("Procrastinate", "on_procrastinate", "postgres"),
    "procrastinate --app on_procrastinate.app worker {pool}",
    600,
    install="procrastinate --app on_procrastinate.app schema --apply",
)
PGQUEUER = System(
    *("PgQueuer", "on_pgqueuer", "postgres", "python -m on_pgqueuer {pool}", 5000),
    install="pgq --pg-dsn {store} install",
)
ON_POSTGRES = [
    QDAEMON_ON_POSTGRES,
    PROCRASTINATE,
    PROCRASTINATE.tune(
        *("tuned", "", 1000, ("-c 4", "-c 16", "-c 64")),
        env=(("PROCRASTINATE_LOG_LEVEL", "warning"),),
    ),
    PGQUEUER,
    PGQUEUER.tune("tuned", "", 20_000, ("100", "500", "2000")),
]
