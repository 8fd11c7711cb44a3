"""What can happen to SQLite's disk: it fills up, it fails, and it loses its power."""

import random
import subprocess
from contextlib import contextmanager

from tests.torture.faults.daemon import DaemonFaults
from tests.torture.timing import DEADLINE

_WRITES, _SYNCS = "pwrite64", "fsync,fdatasync"


class FullDiskFaults(DaemonFaults):
    DECK = (*DaemonFaults.DECK, "full_disk", "full_disk_and_kill", "full_disk_and_term")

    def full_disk(self):
        with self._full_disk():
            pass

    def full_disk_and_kill(self):
        with self._full_disk():
            self.kill()

    def full_disk_and_term(self):
        with self._full_disk():
            main = self._begin_stop()
            if self._chance.random() < 0.3:
                main.hindered = True
                self._await_end(main)
            self._pause(0, 0.3)
        self._await_end(main)

    @contextmanager
    def _full_disk(self):
        def is_unwritable():
            status = self._host.get("/v1/status")
            return bool(status) and not status["journal"]["writable"]

        self._hinder_stops()
        with self._store.full():
            stopped = self._supervisor.wait_at_most(2, is_unwritable, every=0.03)
            self.effects["full disks that stopped the journal"] += stopped
            self._pause(0, 0.3)
            yield


class PowerFaults(DaemonFaults):
    CUTS = (
        *("cut",) * 3,
        *("cut_after_answer", "cut_after_only_start", "cut_after_checkpoint", "cut_after_step"),
        *("cut_in_drain", "cut_after_stop", "cut_in_start", "cut_in_upgrade", "cut_after_kill"),
        *("failed_writes_and_cut", "failed_syncs_and_cut"),
    )
    DECK = (*CUTS, "failed_writes", "failed_syncs", "flaky_disk", "upgrade", "term", "avalanche")

    def cut(self):
        # The processes go first. Dying saves nothing, and they must not see the disk fail.
        self._supervisor.kill_all()
        if self._chance.random() < 0.5:
            # It draws once for each page, and that must not change the faults to come.
            self._store.write_some_pages(random.Random(self._chance.random()))
        self._store.cut_power()
        self._supervisor.poll_until(self._store.restore_power, "the last processes to end")
        self.effects["power cuts"] += 1

    def cut_after_answer(self):
        client, name = self._host.connect(), f"thread-{next(self._numbers)}"
        self._acknowledged[name] = client.submit("tasks.work", [name, 0]).id
        self.cut()

    def cut_after_only_start(self):
        self._cut_after("once", "last_acts.start")

    def cut_after_checkpoint(self):
        self._cut_after("steps", "last_acts.checkpoint")

    def cut_after_step(self):
        self._cut_after("flow", "last_acts.step")

    def cut_in_drain(self):
        self._begin_stop()
        self._pause(0, DEADLINE)
        self.cut()

    def cut_after_stop(self):
        """An exit with status 0 says that nothing is left to sync."""
        self.term()
        self.cut()

    def cut_in_start(self):
        self.cut()
        self._restart()
        self.cut()

    def cut_in_upgrade(self):
        self._begin_upgrade()
        self.cut()

    def cut_after_kill(self):
        """The next daemon reads what the killed one wrote and never synced."""
        self.kill()
        self._restart()
        self.cut()

    def failed_writes(self):
        with self._failing(_WRITES):
            self._await_unready()

    def failed_syncs(self):
        with self._failing(_SYNCS):
            self._await_unready()

    def flaky_disk(self):
        with self._failing(f"{_WRITES},{_SYNCS}", one_in=self._chance.choice([3, 10, 50])):
            self._pause(0.3, 1)

    def failed_writes_and_cut(self):
        with self._failing(_WRITES, one_in=self._chance.choice([1, 20])):
            self._supervisor.kill_all()
        self.cut()

    def failed_syncs_and_cut(self):
        with self._failing(_SYNCS, one_in=self._chance.choice([1, 2])):
            self._supervisor.kill_all()
        self.cut()

    def _cut_after(self, kind, task):
        """At a random moment, somebody else's sync would most often hide a missing one."""
        main, go = self._host.main, self._host.home / f"go-{next(self._numbers)}"
        self._submit("thread", "last_acts.wait_for", str(go))
        self._submit(kind, task, main.pid)
        self._pause(0.6, 0.9)  # By then the producers have eased off.
        go.touch()
        self._await_end(main)
        self.cut()

    def _restart(self):
        """Return at some moment of the start, or just after it."""
        self._supervisor.launch(self._host)
        self._supervisor.wait_at_most(self._chance.uniform(0.3, 3), lambda: self._host.main.ready)
        self._pause(0, 0.1)

    @contextmanager
    def _failing(self, calls, one_in=1):
        """These system calls of the daemon's fail with EIO, if they are on the journal."""
        journal, trace = self._store.journal, self._host.home / "trace"
        trace.write_text("")
        command = ["strace", "--quiet=all", "-f", "-o", trace, "-p", str(self._host.main.pid)]
        command += ["-P", journal, "-P", f"{journal}-wal", "-e", f"trace={calls}"]
        command += ["-e", f"inject={calls}:error=EIO:when={one_in}+{one_in}", "-e", "signal=none"]
        self._hinder_stops()
        with open(self._host.log, "a") as log, subprocess.Popen(command, stderr=log) as strace:
            try:
                self._supervisor.poll_until(lambda: "INJECTED" in trace.read_text(), "an EIO")
                self._pause(0, 0.3)
                yield
            finally:
                strace.terminate()
        self.effects["calls that failed with EIO"] += trace.read_text().count("INJECTED")
