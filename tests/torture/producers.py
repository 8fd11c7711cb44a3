"""Threads that submit jobs all through the faults, and remember what was acknowledged."""

import itertools
import math
import random
import threading
from collections import Counter

from tests.torture.checks import Violation
from tests.torture.kinds import CROWDS, WEIGHTS, job_for, kind_of

_PRODUCERS = 3
_OVER_TCP = 1  # The number of the one that has a token.
_BURST = 3  # Of submissions with one debounce key.
_BATCH = 6
_BRISK, _SLOW = 0.2, 2.0  # The longest pauses, in seconds.
_BRISK_INTO_A_FAULT = 3  # Submissions.
_BACKLOG_THAT_HALVES_THE_PACE = 10
_SLOWEST = 10


class Producers:
    def __init__(self, hosts, script, started, timing, seed):
        """`started` is the names that the ledger has so far."""
        self.acknowledged = {}  # Job ids by name.
        self.answers = Counter()  # By host.
        self.over_tcp = 0
        self.violations = []
        self._script = str(script)
        self._started = started
        self._timing = timing
        self._enough = threading.Event()
        self._hurried = threading.Condition()
        self._brisk_for = [math.inf] * _PRODUCERS
        self._threads = [
            threading.Thread(target=self._produce, args=(n, host, f"{seed}/{n}"), daemon=True)
            for n, host in zip(range(_PRODUCERS), itertools.cycle(hosts))
        ]
        for thread in self._threads:
            thread.start()

    def stop(self):
        self._enough.set()
        self.hurry()

    def hurry(self):
        """A fault is coming."""
        with self._hurried:
            self._brisk_for = [math.inf] * _PRODUCERS
            self._hurried.notify_all()

    def ease_off(self):
        """It has begun. Jobs cost time, so a long fault gets few more than a short one."""
        with self._hurried:
            self._brisk_for = [_BRISK_INTO_A_FAULT] * _PRODUCERS

    @property
    def stopped(self):
        return not any(thread.is_alive() for thread in self._threads)

    def _produce(self, producer, host, seed):
        chance, numbers, backlog = random.Random(seed), itertools.count(), []
        over_tcp = producer == _OVER_TCP
        how = {"over_tcp": over_tcp, "retry_for": 4 * self._timing.patience}
        # A connection that has carried a batch no longer takes the daemon's shortcut.
        for_one, for_many = host.connect(**how), host.connect(**how)
        for kinds in self._deal(producer, chance):
            names = [f"{kind}-{producer}-{next(numbers)}" for kind in kinds]
            client = for_many if len(names) > 1 else for_one
            try:
                ids = _submit(client, [job_for(name, chance, self._script) for name in names])
                self.acknowledged.update(zip(names, ids, strict=True))
            except Exception as error:  # Or this thread would end, and the run pass without it.
                self.violations.append(Violation("served", f"{names[0]} was not taken: {error!r}"))
            else:
                self.answers[host.name] += 1
                self.over_tcp += len(ids) if over_tcp else 0
            # A slow machine gets fewer jobs, or the faults would meet nothing but a backlog.
            backlog += [name for name in names if kind_of(name) in ("thread", "process")]
            backlog = [name for name in backlog if name not in self._started]
            slowness = min(1 + len(backlog) / _BACKLOG_THAT_HALVES_THE_PACE, _SLOWEST)
            self._enough.wait(chance.uniform(0, _BRISK) * slowness)
            with self._hurried:
                self._brisk_for[producer] -= 1
                if self._brisk_for[producer] <= 0:
                    self._hurried.wait(chance.uniform(0, _SLOW))

    def _deal(self, producer, chance):
        """The kinds in each submission. Between them, the producers open with every kind."""
        yield list(WEIGHTS)[producer::_PRODUCERS]
        weights = WEIGHTS | ({"command": 0} if producer == _OVER_TCP else {})  # No token may.
        while not self._enough.is_set():
            size = chance.choice([1] * 7 + [_BATCH])
            kinds = chance.choices(list(weights), list(weights.values()), k=size)
            if size > 1 and chance.random() < 0.4:
                kinds = [chance.choice(CROWDS)] * size
            yield from [kinds] * (_BURST if kinds == ["bounce"] else 1)


def _submit(client, jobs):
    if len(jobs) > 1:
        return [handle.id for handle in client.submit_many(jobs)]
    (job,) = jobs
    if "command" in job:
        return [client.submit_command(job.pop("command"), **job).id]
    return [client.submit(**job).id]
