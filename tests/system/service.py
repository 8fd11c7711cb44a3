"""An installed qdaemon, handled as its administrator would: through systemctl and qdaemon."""

import json
import shlex
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from tests.system.machine import Machine, finish, until

SETTINGS = "/etc/qdaemon/qdaemon.toml"
LEDGER = "/var/log/qdaemon/ledger"

_BASE_SETTINGS = """
state_dir = "/var/lib/qdaemon"
socket = "/run/qdaemon/qdaemon.sock"
modules = ["tasks"]
python_path = ["/srv/app"]
"""


class Note(NamedTuple):
    name: str
    version: str
    time: float


def apt_install(machine: Machine, deb: Path) -> str:
    return machine.run(f"apt install --yes {machine.copy(deb, '/var/tmp')}")


def deploy_app(machine: Machine) -> None:
    for file in Path(__file__).with_name("app").glob("*.py"):
        machine.copy(file, "/srv/app")


class Service:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def configure(self, settings: str = "") -> None:
        self.machine.write(SETTINGS, _BASE_SETTINGS + settings)

    def override(self, line: str) -> None:
        """Change the unit with a drop-in, as `systemctl edit` does."""
        self.machine.write("/etc/systemd/system/qdaemon.service.d/test.conf", f"[Service]\n{line}")
        self.machine.run("systemctl daemon-reload")

    def restart(self, settings: str = "") -> None:
        self.configure(settings)
        self.systemctl("restart")

    def systemctl(self, verb: str) -> str:
        return self.machine.run(f"systemctl {verb} qdaemon.service")

    def begin_stop(self) -> subprocess.Popen[str]:
        """Start `systemctl stop`, and return it once the daemon drains."""
        stop = self.machine.start("systemctl stop qdaemon.service")
        until(lambda: self.status()["state"] == "draining")
        return stop

    def show(self, name: str) -> str:
        return self.systemctl(f"show --value --property={name}")

    def log(self, matches: str = "--unit=qdaemon.service", output: str = "cat") -> str:
        return self.machine.run(f"journalctl --sync; journalctl -b --all -o {output} {matches}")

    def ask(self, arguments: str, user: str = "root") -> Any:
        command, _, rest = arguments.partition(" ")
        return json.loads(self.machine.run(f"qdaemon {command} --json {rest}", user))

    def status(self) -> Any:
        return self.ask("status")

    def job(self, id: int) -> Any:
        return self.ask(f"show {id}")

    def submit(self, task: str, *args: object, user: str = "root") -> int:
        return self.ask(shlex.join(["submit", task, *map(json.dumps, args)]), user)["id"]

    def start_held_job(self, gate: str, task: str = "tasks.hold") -> int:
        return self._started(self.submit(task, gate))

    def start_held_command(self, gate: str) -> int:
        script = f"until test -e /run/gates/{gate}; do sleep 0.02; done"
        return self._started(self.ask(f"submit -- sh -c '{script}'")["id"])

    def open_gate(self, gate: str) -> None:
        self.machine.write(f"/run/gates/{gate}", "")

    def wait_until_idle(self) -> None:
        until(lambda: (jobs := self.status()["jobs"])["queued"] + jobs["running"] == 0)

    def ledger(self) -> list[Note]:
        lines = self.machine.run(f"test ! -e {LEDGER} || cat {LEDGER}").splitlines()
        return [Note(name, version, float(time)) for name, version, time in map(str.split, lines)]

    def _started(self, id: int) -> int:
        until(lambda: self.job(id)["state"] == "running")
        return id


class Producer:
    """A client that submits 50 jobs a second, and fails at its first error."""

    def __init__(self, service: Service, name: str, retry_for: float) -> None:
        self._service = service
        self._name = name
        self._process = service.machine.start(f"python3 /srv/app/producer.py {name} {retry_for}")
        self.wait_for_more()

    def notes(self) -> list[Note]:
        return [note for note in self._service.ledger() if note.name.startswith(self._name)]

    def wait_for_more(self) -> None:
        goal = len(self.notes()) + 10
        until(lambda: len(self.notes()) >= goal or self._process.poll() is not None)

    def finish(self) -> list[str]:
        """The names of the jobs that were acknowledged."""
        return [f"{self._name}-{number}" for number in range(int(finish(self._process)))]
