"""What can happen to several hosts, and to the PostgreSQL servers that they share."""

import signal
import time
from contextlib import contextmanager

from tests.torture import network, servers
from tests.torture.faults.daemon import DaemonFaults

# Shares of the lease.
_BRIEFLY, _FOR_LONG = (0.02, 0.3), (0.6, 1.4)
_SAFE = 0.5  # A renewal that is no later than this has cost the host nothing.

_WRITER_PATIENCE = 5.0  # Seconds after which a daemon gives up on a commit.


class FleetFaults(DaemonFaults):
    DECK = (
        *("kill", "term", "upgrade", "kill_in_drain", "term_while_lingering", "lose_thread"),
        *("lose_worker", "damage_job", "avalanche"),
        *("lose_host", "freeze_host", "freeze_host_for_long"),
        *("cut_off", "cut_off_for_long", "cut_off_and_term"),
        *("kill_server", "restart_server", "freeze_server", "freeze_server_for_long"),
        *("failover", "failover_after_stall"),
    )
    NEEDED_THREADS = (*DaemonFaults.NEEDED_THREADS, "lease")

    # Hosts

    def lose_host(self):
        """It stays away until the others have taken its jobs."""
        lost = self._host.living
        for life in lost:
            self._supervisor.send(life, signal.SIGKILL)
        pids, what = {life.pid for life in lost}, f"the jobs of host {self._host.name} to move"
        self._supervisor.poll_until(lambda: not pids & self._renewals().keys(), what, "taken_over")

    def freeze_host(self, span=_BRIEFLY):
        """Its jobs' processes go on."""
        frozen = self._host.living
        with self._outage(frozen):
            for life in frozen:
                self._supervisor.send(life, signal.SIGSTOP)
            self._wait_out(span)
            for life in frozen:
                self._supervisor.send(life, signal.SIGCONT)
                if life.stopping:  # It may have been kept from taking a signal.
                    life.deadline_at = max(life.deadline_at, time.time())

    def freeze_host_for_long(self):
        self.freeze_host(_FOR_LONG)

    def cut_off(self):
        with self._cut_off():
            self._wait_out(_BRIEFLY)

    def cut_off_for_long(self):
        with self._cut_off():
            until = time.monotonic() + self._chance.uniform(*_FOR_LONG) * self._lease
            self._await_unready()
            self._supervisor.wait_at_most(until - time.monotonic(), every=0.02)

    def cut_off_and_term(self):
        with self._cut_off():
            self._pause(0, 0.5)
            main = self._begin_stop()
            main.hindered = True
            self._wait_out(self._chance.choice([_BRIEFLY, _FOR_LONG]))
        self._await_end(main)

    # Servers

    def kill_server(self):
        with self._outage(self._supervisor.living):
            self._store.primary.kill()
            self._pause(0, 0.5)
            self._store.primary.start()

    def restart_server(self):
        with self._outage(self._supervisor.living):
            self._store.primary.stop()
            self._store.primary.start()

    def freeze_server(self, span=_BRIEFLY):
        with self._outage(self._supervisor.living), self._store.primary.frozen():
            self._wait_out(span)

    def freeze_server_for_long(self):
        self.freeze_server(_FOR_LONG)

    def failover(self, stall=0.0):
        """The standby is cut off first, so it lacks whatever did not wait for it."""
        with self._outage(self._supervisor.living):
            with network.cut(servers.STANDBY):
                self._pause(stall + 0.1, stall + 0.5)
                self._store.primary.kill()
                self._store.promote_standby()
            self._store.renew_standby()
        self.effects["failovers"] += 1

    def failover_after_stall(self):
        """Commits that are given up on then show on the primary, though the standby lacks them."""
        self.failover(stall=_WRITER_PATIENCE + 1)

    @property
    def _lease(self):
        return self._supervisor.timing.lease

    def _wait_out(self, span):
        self._pause(*(share * self._lease for share in span))

    @contextmanager
    def _cut_off(self):
        with self._outage(self._host.living), network.cut(servers.HOSTS[self._host.name]):
            yield

    @contextmanager
    def _outage(self, lives):
        """It lasts until each has renewed its lease or ended. Only a long one excuses anything."""
        began, renewed, waiting = time.time(), self._renewals(), list(lives)
        self._hinder_stops()
        yield
        mended = time.time()

        def all_are_back():
            renewals, now = self._renewals(), time.time()
            for life in list(waiting):
                if not life.alive or renewals.get(life.pid, 0) > mended:
                    waiting.remove(life)
                    if min(now, life.ended_at) - renewed.get(life.pid, now) > _SAFE * self._lease:
                        life.lapses.append((began, now + _SAFE * self._lease))
            return not waiting

        self._supervisor.poll_until(all_are_back, "the leases to be renewed")

    def _renewals(self):
        """When each node last renewed its lease, by pid."""
        with self._store.connect() as db:
            return dict(db.execute("SELECT pid, seen_at FROM nodes").fetchall())
