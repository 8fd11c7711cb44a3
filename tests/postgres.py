"""A private PostgreSQL cluster, from Debian's `postgresql` package."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harness import free_port, is_alive, wait_for

PASSWORD = "s3cret-of-the-database"
PGBOUNCER = "/usr/sbin/pgbouncer"
# PostgreSQL refuses to run as root.
AS_OWNER = {"user": "postgres", "group": "postgres", "extra_groups": []} if not os.getuid() else {}


def find_programs():
    """The directory of the newest server that is installed, or None."""
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in found), key=lambda p: float(p.parent.name), default=None)


class Cluster:
    """Listens on loopback only. `settings` are the server's, such as `shared_buffers="256MB"`."""

    def __init__(self, **settings):
        self.programs = find_programs()
        self.home = Path(tempfile.mkdtemp(prefix="qd-pg-"))
        self.port = free_port()
        self._data = self.home / "data"
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            **settings,
        }
        self._numbers = itertools.count(1)
        self._server = None
        (self.home / "password").write_text(PASSWORD)
        if AS_OWNER:
            shutil.chown(self.home, "postgres", "postgres")
        self._run(
            "initdb",
            *("--pgdata", self._data, "--username=qdaemon", "--pwfile", self.home / "password"),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"),
            **AS_OWNER,
        )

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    # The server

    def start(self):
        """Return once it takes connections. Does nothing if it is running."""
        if self._server is None:
            options = [f"--{name}={value}" for name, value in self._settings.items()]
            with open(self.home / "server.log", "ab") as log:
                self._server = subprocess.Popen(
                    [self.programs / "postgres", "-D", self._data, *options],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self.home,
                    **AS_OWNER,
                )
            wait_for(lambda: self._server.poll() is not None or self._is_ready(), "PostgreSQL")
            assert self._server.poll() is None, self.log
        return self

    def stop(self):
        """A fast shutdown, as `systemctl stop` asks for."""
        self._end(signal.SIGINT)

    def restart(self):
        self.stop()
        return self.start()

    def kill(self):
        """KILL the server and every backend, so that the next start has to replay the log."""
        pid = self._server.pid
        os.kill(pid, signal.SIGSTOP)  # So that it forks no more.
        backends = [int(n) for n in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        for backend in backends:
            with suppress(ProcessLookupError):
                os.kill(backend, signal.SIGKILL)
        self._end(signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, backends)), "the backends to die")

    def close(self):
        self._end(signal.SIGQUIT)
        shutil.rmtree(self.home)

    @property
    def log(self):
        return (self.home / "server.log").read_text(errors="replace")

    # Databases

    def url(self, database="postgres"):
        return f"postgresql://qdaemon:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        """Make an empty database, and return its URL."""
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def scratch_database(self):
        """An empty one in place of the last, which is dropped before it has reached the disk."""
        self.sql("DROP DATABASE IF EXISTS scratch WITH (FORCE)", "CREATE DATABASE scratch")
        return self.url("scratch")

    def sql(self, *statements):
        import psycopg  # Here, so that tests of SQLite need not have it.

        with psycopg.connect(self.url(), autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    def _is_ready(self):
        probe = [self.programs / "pg_isready", "--quiet", "--dbname", self.url()]
        return subprocess.run(probe).returncode == 0

    def _end(self, number):
        if self._server:
            self._server.send_signal(number)
            self._server.wait()
            self._server = None

    def _run(self, program, *args, **how):
        done = subprocess.run(
            [self.programs / program, *args], cwd=self.home, capture_output=True, text=True, **how
        )
        assert done.returncode == 0, done.stderr


@contextmanager
def pooler(cluster, url, **settings):
    """Debian's PgBouncer in front of the cluster. Gives `url` as it is reached through that."""
    port = free_port()
    users, config = cluster.home / f"users-{port}", cluster.home / f"pgbouncer-{port}.ini"
    users.write_text(f'"qdaemon" "{PASSWORD}"\n')
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\nauth_file = {users}\n"
        + "".join(f"{key} = {value}\n" for key, value in settings.items())
    )

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([PGBOUNCER, "--quiet", config], **AS_OWNER) as process:
        try:
            wait_for(listens, "PgBouncer")
            yield url.replace(f":{cluster.port}/", f":{port}/")
        finally:
            process.kill()
