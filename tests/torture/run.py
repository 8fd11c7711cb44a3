"""One run: faults under load, then a last drain, then the checks.

`part.py` starts this as PID 1 of new namespaces, so it leaves no process or mount behind.
"""

import json
import os
import random
import shutil
import signal
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import qdaemon
from tests.torture import checks, network, results
from tests.torture.checks import Violation
from tests.torture.disk import mount_memory
from tests.torture.evidence import Evidence
from tests.torture.part import Part
from tests.torture.producers import Producers
from tests.torture.rigs import RIGS
from tests.torture.sabotage import SABOTAGES
from tests.torture.sender import Sender
from tests.torture.supervisor import Stuck, Supervisor
from tests.torture.timing import Timing

_LEFT_OUT = shutil.ignore_patterns(
    *("qdaemon", "*.sock", "notify", "ledger.*", "go-*", "*.py*", "disk", "image", "servers")
)


def main(part, home, out):
    """Write the result to `out`. Unless all is well, the logs, ledger and journal go too."""
    network.bring_up()
    _furnish(home, part.sabotage)
    is_well = False
    try:
        is_well = not _torture(part, home, out)
    finally:
        if not is_well:
            shutil.copytree(home, out / "evidence", ignore=_LEFT_OUT, dirs_exist_ok=True)


def _torture(part, home, out):
    began, timing, rig = time.monotonic(), Timing().times(part.slack), RIGS[part.kind]
    hosts, store = rig.build(home, part.faults, timing)
    with closing(store):
        with closing(Supervisor(home, hosts, timing)) as supervisor:
            run = Run(supervisor, store, rig.faults, part.seed)
            run.inflict(part.deal())
        try:
            evidence = Evidence(supervisor, store, run.producers, run.sender, run.came_to_rest)
        except sqlite3.DatabaseError as error:
            evidence, found = None, [Violation("intact", f"the journal cannot be read: {error}")]
        else:
            found = checks.violations(evidence)
            (out / results.LATEST_EXIT).write_text(results.latest_exits(evidence, supervisor.hosts))
        if violations := run.violations + found:
            store.save(home)
    results.write(out, part, run, evidence, violations, time.monotonic() - began)
    return violations


def _furnish(home, sabotage):
    """With a copy of the package, so that edits to the checkout do not reach a long part."""
    mount_memory(home, 1024)  # A busy disk would delay the ledger.
    shutil.copytree(Path(qdaemon.__file__).parent, home / "qdaemon")
    shutil.copytree(Path(__file__).with_name("jobs"), home, dirs_exist_ok=True)
    if sabotage:
        SABOTAGES[sabotage].apply(home / "qdaemon")
    (home / "ledger").touch()


class Run:
    def __init__(self, supervisor, store, faults, seed):
        home, timing = supervisor.home, supervisor.timing
        self.violations = []
        self.inflicted = Counter()
        self.came_to_rest = False  # Whether the daemons did all that they ever would.
        self._supervisor = supervisor
        self._hosts = hosts = list(supervisor.hosts.values())
        self._chance = random.Random(seed)
        self.sender = Sender(hosts, home / "ledger", timing, seed)
        self.producers = Producers(hosts, home / "command.sh", self.sender.started, timing, seed)
        self.faults = faults(supervisor, store, self.producers.acknowledged, self._chance)

    def inflict(self, names):
        try:
            for number, name in enumerate(names, 1):
                self._serve()
                self._supervisor.wait_at_most(self._chance.uniform(0, 0.5), every=0.03)
                self._announce(number, name)
                self.producers.ease_off()
                self.faults.inflict(name)
            self._finish()
        except (Stuck, qdaemon.Error) as error:
            self.violations.append(Violation(getattr(error, "check", "served"), str(error)))
            self._supervisor.show_threads()
        self.producers.stop()
        self.sender.stop()
        self.violations += self.producers.violations + self.sender.violations

    def _announce(self, number, name):
        self._supervisor.fault_began_at = time.time()
        self.inflicted[name] += 1
        for host in self._hosts:
            with open(host.log, "a") as log:
                log.write(f"--- fault {number} at {time.time():.3f}: {name}\n")

    def _serve(self):
        """Start a daemon on each host that has none, and wait until they all take jobs again."""
        supervisor, answers = self._supervisor, self.producers.answers

        def one_has_ended():
            return not all(host.main.alive for host in self._hosts)

        def all_have_answered():
            return all(answers[host.name] > before[host.name] for host in self._hosts)

        def all_are_ready():
            return all(host.probe("/readyz")[0] == 200 for host in self._hosts)

        while True:
            self._start_missing()
            before = answers.copy()
            self.producers.hurry()
            supervisor.wait_until(lambda: one_has_ended() or all_have_answered(), "a submission")
            supervisor.poll_until(lambda: one_has_ended() or all_are_ready(), "/readyz", "healthy")
            if not one_has_ended():
                return

    def _start_missing(self):
        self._await_starts()
        missing = [host for host in self._hosts if not (host.main and host.main.alive)]
        dead = {life.pid for host in missing for life in host.lives if not life.alive}
        for host in missing:
            self._supervisor.launch(host)
        self._await_starts()
        for host in missing:
            if not host.main.alive:
                raise Stuck(f"{host.main} did not start")
            for node in host.client.request("GET", "/v1/status")["nodes"]:
                if node["pid"] in dead and node["local"]:
                    detail = f"pid {node['pid']} was dead, yet held {node['jobs']} at READY=1"
                    self.violations.append(Violation("recovered", detail))

    def _await_starts(self):
        def all_have_started():
            return all(host.main.ready or not host.main.alive for host in self._hosts if host.main)

        self._supervisor.wait_until(all_have_started, "READY=1")

    def _finish(self):
        def count_jobs():
            return self._hosts[0].client.request("GET", "/v1/status")["jobs"]

        def is_over():
            # In this order, since the sender's last request may have been a retry.
            return self.sender.idle and (now := count_jobs())["queued"] == now["running"] == 0

        def has_moved_on():
            return is_over() or count_jobs()["succeeded"] > succeeded

        supervisor = self._supervisor
        self._serve()
        supervisor.fault_began_at = time.time()
        self.producers.stop()
        supervisor.wait_until(lambda: self.producers.stopped, "the producers")
        while not is_over():  # There may be a long backlog, so only a standstill is a failure.
            succeeded = count_jobs()["succeeded"]
            supervisor.wait_at_most(0.2, every=0.02)
            if not supervisor.wait_at_most(supervisor.timing.patience, has_moved_on, every=0.1):
                self.came_to_rest = not count_jobs()["running"]
                raise Stuck("gave up waiting for every job to end")
        self.came_to_rest = True
        supervisor.wait_until(lambda: self.sender.idle, "the last events")
        for host in self._hosts:
            supervisor.send(host.main, signal.SIGTERM)
        supervisor.wait_until(lambda: not supervisor.living, "the last stop")


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("This needs namespaces of its own. Run: python -m tests.torture")
    main(Part(*json.loads(sys.argv[1])), *map(Path, sys.argv[2:]))
