"""One system in a directory of its own: its store, its workers, a producer, and the ledger."""

import json
import os
import resource
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import qdaemon
from qdaemon.system.pidfd import pidfd_open
from tests.bench import processes, stores
from tests.harness import wait_for
from tests.postgres import Cluster

APPS = Path(__file__).parent / "apps"


def virtualenv(suffix=None):
    """One that the Makefile has made beside the benchmark's, or else the running one."""
    return Path(sys.prefix.removesuffix("-bench") + suffix if suffix else sys.prefix)


class Trial(ExitStack):
    def __init__(self, system, *, synced_redis=False, settings=""):
        """`settings` are added to qdaemon's."""
        super().__init__()
        self.system = system
        self.worker = None
        self._synced_redis = synced_redis
        self.settings = settings

    def __enter__(self):
        try:
            self._set_up()
        except BaseException:
            self.close()
            raise
        return self

    def _set_up(self):
        # /tmp may be in memory, where a sync costs nothing.
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.socket = self.home / "qdaemon.sock"
        self.client = qdaemon.Client(self.socket)
        self.store = self._open_store()
        self.env = os.environ | dict(self.system.env)
        self.env |= {
            "PYTHONPATH": os.pathsep.join(filter(None, [self.system.code, str(APPS)])),
            "BENCH_STORE": self.store,
            "BENCH_TUNED": "1" * self.system.tuned,
            "QDAEMON_CONFIG": str(self.home / "qdaemon.toml"),
            "QDAEMON_SOCKET": str(self.socket),
        }
        self._log = self.enter_context(open(self.home / "log", "ab"))  # noqa: SIM115
        (self.home / "ledger").touch()
        if self.system.install:
            assert self.spawn(self.system.install).wait() == 0, self.log
        self._producer = self.spawn(
            f"python {shlex.quote(str(APPS / 'produce.py'))} {self.system.app}",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.callback(self._producer.communicate)
        self.callback(self._producer.kill)
        self.callback(self.kill)

    def _open_store(self):
        if self.system.store == "redis":
            return self.enter_context(stores.redis(self.home, synced=self._synced_redis))
        if self.system.store == "postgres":
            self.cluster = self.enter_context(Cluster())
            return self.cluster.url()
        return str(self.home / "queue.db")

    def spawn(self, command, **how):
        program, *args = shlex.split(command.format(store=self.store, pool=self.system.pool))
        how = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log} | how
        program = virtualenv(self.system.virtualenv) / "bin" / program
        return subprocess.Popen([program, *args], cwd=self.home, env=self.env, **how)

    @property
    def log(self):
        return (self.home / "log").read_text(errors="replace")[-4000:]

    # Workers

    def configure(self, workers):
        database = f'database = "{self.store}"' if self.system.store == "postgres" else ""
        (self.home / "qdaemon.toml").write_text(
            f'state_dir = "state"\nsocket = "{self.socket}"\nmodules = ["on_qdaemon"]\n{database}\n'
            f"[queues.default]\nworkers = {workers}\n{self.settings}"
        )

    def launch(self, workers=4, descriptors=None, cores=None):
        """Return when the process was started. `descriptors` is its soft and its hard limit."""

        def limit():
            if descriptors:
                resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
            if cores:
                os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

        self.configure(workers)
        began = time.monotonic()
        self.worker = self.spawn(
            self.system.worker, preexec_fn=limit if descriptors or cores else None
        )
        return began

    def stop(self, patience=30):
        """Send TERM. Return the seconds until it exits, or None if it does not."""
        exited = pidfd_open(self.worker.pid)
        began = time.monotonic()
        self.worker.terminate()
        in_time = select.select([exited], [], [], patience)[0]
        took = time.monotonic() - began
        os.close(exited)
        self.kill()
        return took if in_time else None

    def kill(self):
        """All of its processes, as a service manager would."""
        if self.worker and self.worker.returncode is None:  # Once reaped, its pid is not ours.
            for pid in processes.family(self.worker.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.worker.wait()
        self.worker = None

    @contextmanager
    def only_accepting(self):
        """Jobs can be submitted, and none runs. For qdaemon that takes a daemon."""
        if self.system.app == "on_qdaemon":
            self.launch(workers=0)
        yield
        if self.worker:
            self.stop()

    # Jobs

    def produce(self, *call):
        """Call a function of `apps/produce.py`."""
        self._producer.stdin.write(json.dumps(call).encode() + b"\n")
        self._producer.stdin.flush()
        answer = self._producer.stdout.readline()
        assert answer, self.log
        return json.loads(answer)

    def counts(self):
        """qdaemon's jobs by state."""
        return self.client.request("GET", "/v1/status")["jobs"]

    def marks(self, label):
        """When jobs wrote `label` in the ledger."""
        lines = map(str.split, (self.home / "ledger").read_text().splitlines())
        return [float(at) for written, at in lines if written == label]

    def wait_for_mark(self, label, timeout=120):
        wait_for(lambda: self.marks(label) or self.worker.poll() is not None, label, timeout)
        assert self.marks(label), self.log
        return self.marks(label)[0]
