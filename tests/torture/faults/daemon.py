"""What can happen to a daemon on either database: signals, and trouble from its own jobs."""

import itertools
import signal
import time
from collections import Counter

import qdaemon
from tests.torture.supervisor import Stuck
from tests.torture.timing import DEADLINE

_DEPENDENTS = 150
_BEATS_TO_OUTLAST_AN_UPGRADE = 200
_ASK_AGAIN_AFTER = 10  # Seconds.


class DaemonFaults:
    DECK = (
        *("term", "kill", "upgrade", "freeze", "reload") * 2,
        *("term_twice", "kill_in_drain", "kill_in_start", "term_while_frozen", "bad_settings"),
        *("term_in_upgrade", "kill_in_upgrade", "term_while_lingering"),
        *("lose_worker", "lose_thread", "damage_job", "avalanche"),
    )
    NEEDED_THREADS = ("dispatcher", "http", "alarms")

    def __init__(self, supervisor, store, acknowledged, chance):
        self.effects = Counter()
        self._supervisor = supervisor
        self._store = store
        self._acknowledged = acknowledged
        self._chance = chance
        self._hosts = list(supervisor.hosts.values())
        self._host = self._hosts[0]
        self._numbers = itertools.count()

    def inflict(self, name):
        self._host = self._chance.choice(self._hosts)
        getattr(self, name)()

    # Signals

    def term(self):
        self._await_end(self._begin_stop())

    def term_twice(self):
        main = self._begin_stop()
        self._pause(0.2, 0.4)
        main.cut_off_at = min(main.cut_off_at, time.time())
        self._supervisor.send(main, signal.SIGTERM)
        self._await_end(main)

    def kill(self):
        main = self._host.main
        # systemd would kill lingering processes along with it; without systemd they go on.
        for life in self._chance.choice([[main], self._host.living]):
            self._supervisor.send(life, signal.SIGKILL)
        self._await_end(main)

    def kill_in_drain(self):
        self._begin_stop()
        self._pause(0, DEADLINE)
        self.kill()

    def kill_in_start(self):
        self.kill()
        self._supervisor.launch(self._host)
        self._pause(0, 0.6)
        self.kill()

    def freeze(self):
        self._supervisor.send(self._freeze(), signal.SIGCONT)

    def term_while_frozen(self):
        main = self._freeze()
        self._begin_stop()
        self._supervisor.send(main, signal.SIGCONT)
        self._await_end(main)

    def reload(self):
        host = self._host

        def has_reloaded():
            status = host.get("/v1/status")
            return status and status["queues"]["default"]["workers"] == host.workers

        host.configure(workers=self._chance.randint(3, 8))
        self._insist(signal.SIGHUP, has_reloaded, "a reload", every=0.05)

    def bad_settings(self):
        host, workers = self._host, self._host.workers
        host.configure(workers="'many'")
        for verb in ("reload", "upgrade"):
            try:
                host.client.request("POST", f"/v1/{verb}")
            except qdaemon.Refused:
                continue
            raise Stuck(f"a {verb} took bad settings")
        host.configure(workers)

    def upgrade(self):
        old = self._host.main
        self._insist(signal.SIGUSR2, lambda: self._host.main is not old, "a handover")

    def term_in_upgrade(self):
        self._begin_upgrade()
        self.term()

    def kill_in_upgrade(self):
        self._begin_upgrade()
        self.kill()

    def term_while_lingering(self):
        """The successor is to pass the stop on, and may be killed before it can."""
        self._submit("thread", "tasks.work", _BEATS_TO_OUTLAST_AN_UPGRADE)
        self.upgrade()
        main = self._host.main
        self._supervisor.wait_until(lambda: main.ready or not main.alive, "READY=1")
        self._begin_stop()
        if self._chance.random() < 0.5:
            self._pause(0, DEADLINE)
            self._supervisor.send(main, signal.SIGKILL)
        self._await_end(main)

    # Jobs

    def lose_worker(self):
        """It is its queue's only one, so the job can end only on its replacement."""
        job = self._submit("topples", "mischief.topples")
        self._await_job(job, "a worker that died to be replaced", "healthy")

    def lose_thread(self):
        host, main, go = self._host, self._host.main, self._host.home / "go"
        thread = self._chance.choice(self.NEEDED_THREADS)
        log_from = host.log.stat().st_size
        self._submit(
            "strikes", "mischief.strikes", {"pid": main.pid, "thread": thread, "go": str(go)}
        )
        main.struck = True
        go.touch()
        what = f"pid {main.pid} to exit without its {thread} thread"
        self._supervisor.wait_until(lambda: not main.alive, what, "healthy")
        go.unlink()
        if f"the {thread} thread has".encode() not in host.log.read_bytes()[log_from:]:
            raise Stuck(f"pid {main.pid} did not say that it lost its {thread} thread", "healthy")

    def damage_job(self):
        queue = f"/v1/queues/{self._host.name}"
        self._host.client.request("POST", f"{queue}/pause")
        job = self._submit("damaged", "tasks.work")
        with self._store.connect() as db:
            db.execute(f"UPDATE jobs SET options = '{{' WHERE id = {job}")
        self._host.client.request("POST", f"{queue}/resume")
        self._await_job(job, "a damaged job to fail", "contained")

    def avalanche(self):
        """A job with many dependents is cancelled. The daemon may be killed as it fails them."""
        keystone = self._submit("keystone", "tasks.work", delay="1w")
        names = [f"buried-{keystone}-{n}" for n in range(_DEPENDENTS)]
        handles = self._host.client.submit_many(
            {"task": "tasks.work", "args": [name, 0], "after": [keystone]} for name in names
        )
        self._acknowledged.update(zip(names, (each.id for each in handles), strict=True))
        self._host.client.handle(keystone).cancel()
        if self._chance.random() < 0.5:
            self.kill()

    def _submit(self, kind, task, argument=0, **options):
        """To the queue that only this host has."""
        host, name = self._host, f"{kind}-{next(self._numbers)}"
        job = host.client.submit(task, [name, argument], queue=host.name, **options).id
        self._acknowledged[name] = job
        return job

    def _await_job(self, job, what, check):
        def has_ended():
            with self._store.connect() as db:
                return db.execute(f"SELECT finished_at FROM jobs WHERE id = {job}").fetchone()[0]

        self._supervisor.poll_until(has_ended, what, check)

    def _await_unready(self):
        """For while the journal is out of reach. A daemon that has exited deceives nobody."""
        host = self._host

        def says_so():
            status, text = host.probe("/readyz")
            names_it = "journal" in text or "lease" in text
            return status == 503 and names_it and host.probe("/healthz")[0] == 200

        what = f"/readyz of pid {host.main.pid} to say that no job can start"
        self._supervisor.poll_until(lambda: not host.main.alive or says_so(), what, "healthy")

    def _begin_stop(self):
        self._supervisor.send(main := self._host.main, signal.SIGTERM)
        return main

    def _begin_upgrade(self):
        """Return at some moment of it; most often just as the new process joins the journal."""
        nodes = self._host.home / "disk" / "state" / "nodes"
        before = set(nodes.iterdir())
        self._supervisor.send(self._host.main, signal.SIGUSR2)
        patience = self._chance.choice([0.2, 5, 5])
        self._supervisor.wait_at_most(patience, lambda: set(nodes.iterdir()) - before)
        self._pause(0, 0.04)

    def _insist(self, number, is_done, what, every=0.015):
        """A reload or an upgrade gives up by itself if the machine keeps it waiting."""
        supervisor, main = self._supervisor, self._host.main
        for _ in range(round(supervisor.timing.patience / _ASK_AGAIN_AFTER)):
            supervisor.send(main, number)
            if supervisor.wait_at_most(_ASK_AGAIN_AFTER, is_done, every):
                return
            self.effects["reloads and upgrades that took over 10 s"] += 1
        raise Stuck(f"gave up waiting for {what}")

    def _freeze(self):
        main = self._host.main
        self._hinder_stops()  # It may be frozen with the journal's lock in its hand.
        self._supervisor.send(main, signal.SIGSTOP)
        self._pause(0.01, 0.4)
        return main

    def _hinder_stops(self):
        for life in self._supervisor.living:
            life.hindered |= life.stopping

    def _await_end(self, life):
        self._supervisor.wait_until(lambda: not life.alive, f"pid {life.pid} to end")

    def _pause(self, least, most):
        self._supervisor.wait_at_most(self._chance.uniform(least, most), every=0.01)
