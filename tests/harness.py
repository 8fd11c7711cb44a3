"""Drives a real daemon process."""

import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

import qdaemon
from tests import leftovers

ROOT = Path(__file__).parent.parent
PYTHON = os.environ.get("TEST_PYTHON") or sys.executable  # The one that runs the daemons.
QDAEMON = [PYTHON, "-m", "qdaemon"]
PATIENCE = 30


def wait_for(condition, what=None, timeout=PATIENCE, pause=None):
    """Return the condition's first true value. With no `pause`, a long wait asks less often."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"still waiting for {what or condition}"
        time.sleep(min(0.01 + waited / 20, 0.1) if pause is None else pause)
    return value


def waiting_for(job):
    """The code that says why a job is not running, if it is queued."""
    return (job.info()["waiting"] or {}).get("code")


def epoch(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def is_alive(pid):
    """A zombie counts as dead once its last thread has ended, and so closed its files."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return False
    return fields[0] not in "ZX" or int(fields[17]) > 1


def free_port():
    """It is left in TIME_WAIT, so for a minute the kernel gives it only to one who names it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


def parse_metrics(text):
    """Samples by 'name{label="value",...}', with the labels sorted."""
    samples = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            labels = ",".join(f'{key}="{value}"' for key, value in sorted(sample.labels.items()))
            samples[sample.name + (f"{{{labels}}}" if labels else "")] = sample.value
    return samples


class UnixHTTP(http.client.HTTPConnection):
    """The standard library's client, as an outside program would use it."""

    def __init__(self, path):
        super().__init__("qdaemon", timeout=PATIENCE)
        self.path = str(path)

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self.path)


class Notifications:
    """Listens where systemd would."""

    def __init__(self, path):
        self.lines = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self._socket:
            while message := self._socket.recv(65536):
                self.lines += message.decode().split("\n")

    def close(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


class Daemon:
    """One settings file and state directory, and the processes that have run on them."""

    def __init__(self, home):
        self.home = Path(home)
        self.config = self.home / "qdaemon.toml"
        self.state_dir = self.home / "state"
        self.socket = self.home / "qdaemon.sock"
        self.log_path = self.home / "stderr.log"
        self.client = qdaemon.Client(self.socket, retry_for=PATIENCE)
        self.notifications = Notifications(self.home / "notify")
        self.process = None
        self._processes = []
        self._modules = ["jobs"]
        self.env = {
            **{key: value for key, value in os.environ.items() if not key.startswith("QDAEMON_")},
            "PYTHONPATH": str(ROOT),
            "SSL_CERT_FILE": os.devnull,  # Importing aiohttp would parse the system's, twice.
            "TEST_HOME": str(self.home),
        }
        shutil.copy(ROOT / "tests" / "jobs.py", self.home)
        self.configure()

    # Setting up

    def configure(self, toml=""):
        """Write the settings: the paths and modules, then `toml`."""
        self._toml = toml
        head = (
            f'state_dir = "state"\nsocket = "qdaemon.sock"\n'
            f'python_path = ["."]\nmodules = {json.dumps(self._modules)}\n'
        )
        self.config.write_text(head + textwrap.dedent(toml))
        return self

    def add_module(self, source, name="extra"):
        """Add a task module, in which `qdaemon`, `note` and `await_gate` are already imported."""
        head = "import qdaemon\nfrom jobs import await_gate, note\n"
        (self.home / f"{name}.py").write_text(head + textwrap.dedent(source))
        self._modules = list(dict.fromkeys([*self._modules, name]))
        return self.configure(self._toml)

    # The process

    def launch(self, *, env=None, prefix=(), **popen):
        """Start the process, without waiting for it."""
        self.notifications.lines.clear()
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                [*prefix, *QDAEMON, "run", "--config", self.config],
                env={**self.env, "NOTIFY_SOCKET": str(self.home / "notify"), **(env or {})},
                **{
                    "stdin": subprocess.DEVNULL,
                    "stdout": log,
                    "stderr": log,
                    "start_new_session": True,
                    **popen,
                },
            )
        self._processes.append(self.process)
        return self

    def start(self, **how):
        self.launch(**how)
        wait_for(lambda: self.heard("READY=1") or self.process.poll() is not None, "READY=1")
        assert self.heard("READY=1"), self.log
        return self

    @property
    def pid(self):
        """The main process, which an upgrade replaces."""
        named = [line for line in self.notifications.lines if line.startswith("MAINPID=")]
        return int(named[-1].partition("=")[2]) if named else self.process.pid

    def send(self, number):
        os.kill(self.pid, number)

    def wait(self):
        """Wait for the main process to end. Return the exit status of the one we launched."""
        pid = self.pid
        status = self.process.wait(PATIENCE)
        wait_for(lambda: not is_alive(pid), f"pid {pid} to exit")
        return status

    def stop(self, number=signal.SIGTERM):
        self.send(number)
        return self.wait()

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, number=signal.SIGTERM):
        assert self.stop(number) == (-number if number == signal.SIGKILL else 0), self.log
        return self.start()

    def upgrade(self):
        pid = self.client.request("POST", "/v1/upgrade")["pid"]
        wait_for(lambda: self.pid == pid, "MAINPID=")
        return pid

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        # Upgrades start processes that are not our children, and may not have said so yet.
        while others := self._running():
            leftovers.kill(others)
        self.notifications.close()

    def _running(self):
        ours = leftovers.with_variable("TEST_HOME", self.env["TEST_HOME"])
        return [pid for pid, argv in ours.items() if str(self.config) in argv]

    # What it says

    @property
    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def heard(self, prefix):
        return [line for line in self.notifications.lines if line.startswith(prefix)]

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log, f"{text!r} in the log")

    def wait_for_node(self, state):
        """Until the journal has one in that state. On a slow disk, the log says so sooner."""
        wait_for(lambda: state in [node["state"] for node in self.status()["nodes"]], state)

    def http(self, method, path, body=None, headers=None):
        """Return the status and the body, which is parsed if it is JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(UnixHTTP(self.socket)) as connection:
            connection.request(method, path, data, headers or {})
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(text) if is_json else text

    def cli(self, command, *args, **run):
        return subprocess.run(
            [*QDAEMON, command, "--config", self.config, *map(str, args)],
            **{"env": self.env, "capture_output": True, "text": True, "timeout": 60, **run},
        )

    def status(self):
        return self.client.request("GET", "/v1/status")

    def metrics(self):
        return parse_metrics(self.http("GET", "/metrics")[1])

    def shutdowns(self):
        return self.client.request("GET", "/v1/shutdowns")["shutdowns"]

    # Jobs

    def submit(self, task, *args, **options):
        """A bare name is one of `tests/jobs.py`."""
        return self.client.submit(task if "." in task else f"jobs.{task}", args, **options)

    def wait_until_idle(self):
        def idle():
            jobs = self.status()["jobs"]
            return jobs["queued"] == jobs["running"] == 0

        wait_for(idle, "every job to end")

    @property
    def ledger(self):
        path = self.home / "ledger"
        return path.read_text().splitlines() if path.exists() else []

    def wait_for_ledger(self, *lines):
        wait_for(lambda: set(lines) <= set(self.ledger), f"{lines} in the ledger")

    def open_gate(self, gate="go"):
        (self.home / f"gate-{gate}").touch()
