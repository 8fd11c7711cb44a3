"""A thread that follows the ledger, sends workflows their events, and cancels and retries some."""

import heapq
import itertools
import random
import threading
import time
from functools import partial
from typing import NamedTuple

import qdaemon
from tests.torture.checks import Violation
from tests.torture.kinds import kind_of

# Seconds from the ledger's line to the request. With none, it races the job as that parks.
_PAUSES = {
    "early": [0],
    "timed": [0, 0.05, 0.1, 0.3],
    "awaited": [0, 0, 0.1, 0.5],
    "cancel": [0, 0.05, 0.2, 0.5, 1],
    "retry": [0, 0, 0.05, 0.5],
}
_TRY_AGAIN, _LOOK_AGAIN = 0.05, 0.3
_REFUSALS = ("not_found", "event_conflict", "invalid", "internal")  # Not for a daemon being away.


class Sent(NamedTuple):
    value: str
    late: bool  # The daemon said that the wait had timed out, or that the job had ended.


class Sender:
    """Each request is safe to repeat, so one that gets no answer goes to any host again."""

    def __init__(self, hosts, ledger, timing, seed):
        self.started = set()  # Names.
        self.sent = {}  # By the names of the workflow and the event, once answered.
        self.cancelled = {}  # When each workflow's cancel was first sent.
        self.retried = set()
        self.violations = []
        self._clients = [host.connect(give_up_after=timing.to_die) for host in hosts]
        self._chance = random.Random(f"{seed}/events")
        self._planned = set()
        self._due = []
        self._numbers = itertools.count()
        self._unanswered = 0
        self._enough = threading.Event()
        self._thread = threading.Thread(target=self._follow, args=(ledger,), daemon=True)
        self._thread.start()

    def stop(self):
        self._enough.set()
        self._thread.join()

    @property
    def idle(self):
        return not self._unanswered

    def _follow(self, path):
        unfinished = ""
        with open(path) as ledger:
            while not self._enough.wait(0.015):
                *lines, unfinished = (unfinished + ledger.read()).split("\n")
                for line in lines:
                    self._read(*line.split()[:2])
                now = time.monotonic()
                while self._due and self._due[0][0] <= now:
                    self._try(heapq.heappop(self._due)[-1])

    def _read(self, event, name):
        if event == "start":
            self.started.add(name)
        elif event.startswith("wants:"):
            _, event, job = event.split(":")
            self._plan(name, event, partial(self._send, name, event, job))
            if kind_of(name) != "flow":
                self._plan(name, "cancel", partial(self._cancel, name, job))

    def _plan(self, name, what, request):
        if (name, what) not in self._planned:
            self._planned.add((name, what))
            self._after(self._chance.choice(_PAUSES[what]), request)

    def _after(self, seconds, request):
        self._unanswered += 1
        heapq.heappush(self._due, (time.monotonic() + seconds, next(self._numbers), request))

    def _try(self, request):
        try:
            request(self._chance.choice(self._clients))
        except qdaemon.Error as error:
            if error.code in _REFUSALS:
                self.violations.append(Violation("served", f"{request.args} was refused: {error}"))
            else:
                self._after(_TRY_AGAIN, request)
        self._unanswered -= 1

    def _send(self, name, event, job, client):
        body = {"name": event, "value": f"{event}-for-{name}"}
        answer = _post(client, f"{job}/events", body)
        self.sent[name, event] = Sent(body["value"], not answer or answer["late"])
        if not answer:  # If it was cancelled and is retried, it will ask again.
            self._planned.remove((name, event))

    def _cancel(self, name, job, client):
        self.cancelled.setdefault(name, time.time())
        _post(client, f"{job}/cancel")
        if kind_of(name) == "revived":
            self._plan(name, "retry", partial(self._revive, name, job))

    def _revive(self, name, job, client):
        """Until it is over, since a cancel that got no answer may arrive late."""
        state = client.request("GET", f"/v1/jobs/{job}")["state"]
        if state == "cancelled" and _post(client, f"{job}/retry"):
            self.retried.add(name)
        if state not in ("succeeded", "failed"):
            self._after(_LOOK_AGAIN, partial(self._revive, name, job))


def _post(client, path, body=None):
    """None if the job's state does not allow it."""
    try:
        return client.request("POST", f"/v1/jobs/{path}", body)
    except qdaemon.Refused as refusal:
        if refusal.code != "wrong_state":
            raise
        return None
