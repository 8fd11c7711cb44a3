"""PostgreSQL: a primary and its synchronous standby, which change places in a failover."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.postgres import AS_OWNER, find_programs
from tests.torture.disk import mount_memory, unmount

# The addresses at which each party reaches the servers.
HOSTS = {"a": "127.0.0.11", "b": "127.0.0.12", "c": "127.0.0.13"}
STANDBY = "127.0.0.20"

_PORTS = (5432, 5433)
_SETTINGS = f"""
listen_addresses = '127.0.0.1, {", ".join(HOSTS.values())}, {STANDBY}'
unix_socket_directories = ''
synchronous_standby_names = 'standby'
wal_retrieve_retry_interval = 100ms
wal_keep_size = 32MB
max_wal_size = 32MB
min_wal_size = 2MB
shared_buffers = 16MB
dynamic_shared_memory_type = mmap
"""


def url_at(address):
    """As the manual has it: both servers, and whichever takes writes."""
    servers = ",".join(f"{address}:{port}" for port in _PORTS)
    return f"postgresql://qdaemon@{servers}/postgres?target_session_attrs=read-write"


class Server:
    def __init__(self, home, port, patience):
        self.port = port
        self.data = home / "servers" / str(port)
        self._log = home / f"postgres-{port}.log"
        self._patience = patience
        self._process = None

    def start(self):
        command = [find_programs() / "postgres", "-D", self.data, "-p", str(self.port)]
        with open(self._log, "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = subprocess.Popen(command, cwd="/", **streams, **AS_OWNER)
        self._wait_for(self._answers, "start")

    def stop(self):
        """A fast shutdown, as `systemctl stop` asks for."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait(self._patience)

    def kill(self):
        if self._process and self._process.poll() is None:
            pids = self._freeze()
            _send(pids, signal.SIGKILL)
            self._process.wait()
            self._wait_for(lambda: all(map(_has_ended, pids)), "die")

    @contextmanager
    def frozen(self):
        pids = self._freeze()
        try:
            yield
        finally:
            _send(pids, signal.SIGCONT)

    def connect(self):
        place = {"host": "127.0.0.1", "port": self.port, "user": "qdaemon", "dbname": "postgres"}
        return psycopg.connect(**place, options="-c search_path=qdaemon", autocommit=True)

    def _freeze(self):
        pid = self._process.pid
        _send([pid], signal.SIGSTOP)
        self._wait_for(lambda: _state(pid) == "T", "freeze")  # From here on it forks no more.
        children = [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]
        _send(children, signal.SIGSTOP)
        return [*children, pid]

    def _answers(self):
        with suppress(psycopg.OperationalError), self.connect():
            return True

    def _wait_for(self, condition, what):
        give_up_at = time.monotonic() + self._patience
        while not condition():
            if time.monotonic() > give_up_at:
                raise RuntimeError(f"PostgreSQL did not {what}; see {self._log}")
            time.sleep(0.03)


class Servers:
    def __init__(self, home, megabytes, patience):
        self._directory = home / "servers"
        self.primary, self.standby = (Server(home, port, patience) for port in _PORTS)
        mount_memory(self._directory, megabytes)
        options = ["--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync", "--wal-segsize=1"]
        _run("initdb", "--pgdata", self.primary.data, "--username=qdaemon", *options)
        with open(self.primary.data / "postgresql.conf", "a") as settings:
            settings.write(_SETTINGS)
        self.primary.start()
        self.renew_standby()

    def close(self):
        self.primary.kill()
        self.standby.kill()
        unmount(self._directory)

    def promote_standby(self):
        """Commits then wait until there is a standby again."""
        with self.standby.connect() as db:
            db.execute("SELECT pg_promote()")
        self.primary, self.standby = self.standby, self.primary

    def renew_standby(self):
        shutil.rmtree(self.standby.data, ignore_errors=True)
        source = f"host={STANDBY} port={self.primary.port} user=qdaemon application_name=standby"
        options = ["--checkpoint=fast", "--no-sync", "--no-manifest", "--wal-method=fetch"]
        _run("pg_basebackup", "-R", "--dbname", source, "--pgdata", self.standby.data, *options)
        self.standby.start()

    def connect(self):
        return self.primary.connect()

    def damage(self):
        """PostgreSQL's own files are not on trial."""
        return []

    def save(self, directory):
        place = ["--host=127.0.0.1", f"--port={self.primary.port}", "--username=qdaemon"]
        dump = [find_programs() / "pg_dump", *place, "--file", directory / "journal.sql"]
        subprocess.run([*dump, "postgres"])


def _run(program, *arguments):
    command = [find_programs() / program, *arguments]
    subprocess.run(command, stdout=subprocess.DEVNULL, cwd="/", check=True, **AS_OWNER)


def _send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _state(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def _has_ended(pid):
    return _state(pid) in (None, "Z", "X")
