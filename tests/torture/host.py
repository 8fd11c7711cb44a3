"""One state directory with its settings, and the ways to talk to the daemon that runs on it."""

import hashlib
import http.client
from contextlib import closing, suppress

import qdaemon
from tests.torture.timing import DEADLINE, KILL_GRACE, LINGER

_TOKEN = "qd_torture"
_FIRST_PORT = 9748  # The run has a network of its own, so every port is free.
_SETTINGS = """\
state_dir = "disk/state"
socket = "qdaemon.sock"
python_path = [".."]
modules = ["tasks", "flows", "mischief", "last_acts"]
{database}
lease = {timing.lease}
http.listen = "127.0.0.1:{port}"
tokens.remote = {{ role = "submitter", sha256 = "{sha256}" }}
[shutdown]
deadline = {deadline}
linger = {linger}
kill_grace = {kill_grace}
flush_timeout = {timing.flush_timeout}
[queues]
default.workers = {workers}
isolated = {{ isolation = "process", workers = {interpreters}, recycle_after = 50 }}
loop = {{ isolation = "async", workers = 10 }}
commands.workers = 2
{name}.workers = 1
"""


class Host:
    def __init__(self, home, number, timing, database=None):
        self.name = "abc"[number]  # Also the name of a queue that no other host has.
        self.home = home / self.name
        self.socket = self.home / "qdaemon.sock"
        self.settings = self.home / "qdaemon.toml"
        self.log = self.home / "log"
        self.database = database
        self.lives = []
        self.main = None
        self._port = _FIRST_PORT + number
        self._timing = timing
        self.home.mkdir()
        self.log.touch()
        self.client = self.connect(retry_for=timing.patience)
        self._hasty = self.connect(give_up_after=timing.to_die)
        self.configure(workers=4)

    @property
    def living(self):
        return [life for life in self.lives if life.alive]

    def configure(self, workers):
        self.workers = workers
        text = _SETTINGS.format(
            database=f'database = "{self.database}"' if self.database else "",
            interpreters=2 if workers in (7, 8) else 1,
            sha256=hashlib.sha256(_TOKEN.encode()).hexdigest(),
            deadline=DEADLINE,
            linger=LINGER,
            kill_grace=KILL_GRACE,
            timing=self._timing,
            port=self._port,
            name=self.name,
            workers=workers,
        )
        self.settings.write_text(text)

    def connect(self, *, over_tcp=False, **how):
        if over_tcp:
            return qdaemon.Client(url=f"http://127.0.0.1:{self._port}", token=_TOKEN, **how)
        return qdaemon.Client(self.socket, **how)

    def get(self, path):
        """The answer, or {} if none comes soon."""
        with suppress(qdaemon.Error):
            return self._hasty.request("GET", path)
        return {}

    def probe(self, path):
        """The status and text of a health check, as a load balancer sees them."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, self._timing.to_die)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("GET", path)
            answer = connection.getresponse()
            return answer.status, answer.read().decode().strip()
        return None, ""
