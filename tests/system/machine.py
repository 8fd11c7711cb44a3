"""A throwaway Debian machine with a real systemd, booted by systemd-nspawn."""

import ctypes
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 60.0

_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8", "COLUMNS": "200"}

# nspawn expects a host that runs systemd. This gives it a cgroup, a /run and a /sys/fs/cgroup of
# its own, so that it works on any host and leaves no mount behind.
_BOOT = """
echo $$ > "$CGROUP/cgroup.procs"
exec setpriv --pdeathsig KILL \
    unshare --mount --cgroup --pid --kill-child --mount-proc --propagation private sh -ec '
        mount -t tmpfs tmpfs /run
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        mkdir -p /run/root "$CHANGES/files" "$CHANGES/work"
        mount -t overlay overlay /run/root \
            -o "lowerdir=$LAYERS,upperdir=$CHANGES/files,workdir=$CHANGES/work"
        exec systemd-nspawn --directory /run/root --boot --register=no \
            --keep-unit --private-network --link-journal=no --resolv-conf=off --timezone=off \
            --machine=qdaemon-test --console=read-only -- systemd.mask=systemd-sysctl.service \
            systemd.mask=systemd-binfmt.service systemd.mask=console-getty.service'
"""


class Machine:
    """Runs shell commands inside the container."""

    def __init__(self, init_pid: int) -> None:
        self._enter = ["nsenter", "--all", f"--target={init_pid}"]
        self._network = f"/proc/{init_pid}/ns/net"

    @contextmanager
    def network(self) -> Iterator[None]:
        """Within this, the loopback of this thread and of what it starts is the container's."""
        with open("/proc/thread-self/ns/net") as ours, open(self._network) as its:
            _join(its.fileno())
            try:
                yield
            finally:
                _join(ours.fileno())

    def start(self, command: str, user: str = "root") -> subprocess.Popen[str]:
        """Start a command, with its errors among its output. `finish` waits for it."""
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        return subprocess.Popen(
            [*self._enter, *become, "sh", "-ec", command],
            env=_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, command: str, user: str = "root") -> str:
        """The output of a command that must succeed."""
        return finish(self.start(command, user))

    def fail(self, command: str, user: str = "root") -> str:
        """The output of a command that must fail."""
        return finish(self.start(command, user), succeeds=False)

    def write(self, path: str, content: str | bytes) -> None:
        script = f'mkdir -p "$(dirname {shlex.quote(path)})"; cat > {shlex.quote(path)}'
        data = content.encode() if isinstance(content, str) else content
        subprocess.run([*self._enter, "sh", "-ec", script], input=data, check=True)

    def copy(self, file: Path, directory: str = "/root") -> str:
        self.write(path := f"{directory}/{file.name}", file.read_bytes())
        return path

    def exists(self, path: str) -> bool:
        return self.run(f"if test -e {shlex.quote(path)}; then echo yes; fi") == "yes"


def _join(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(os.strerror(ctypes.get_errno()))


def finish(process: subprocess.Popen[str], *, succeeds: bool = True) -> str:
    """Close a command's input, wait for it, and return its output."""
    output, _ = process.communicate(timeout=PATIENCE)
    command = process.args[-1]
    assert (process.returncode == 0) == succeeds, f"{command}: {process.returncode}\n{output}"
    return output.strip()


def until(condition: Callable[[], T]) -> T:
    give_up_at = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < give_up_at, f"still false: {condition.__code__}"
        time.sleep(0.05)
    return result


def cgroup2_mount() -> Path | None:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)


@contextmanager
def booted(*layers: Path, changes: Path | None = None) -> Iterator[Machine]:
    """Boot from `layers`, the first on top, and leave them untouched.

    What the machine writes is lost, or kept as a new layer in `changes`/files.
    """
    cgroup = Path(tempfile.mkdtemp(prefix="qdaemon-test-", dir=cgroup2_mount()))
    environment = _ENVIRONMENT | {
        "CGROUP": str(cgroup),
        "LAYERS": ":".join(map(str, layers)),
        "CHANGES": str(changes or "/run/changes"),
    }
    nspawn = subprocess.Popen(
        ["sh", "-ec", _BOOT], env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )

    def init_pid() -> str:
        assert nspawn.poll() is None, "systemd-nspawn has exited"
        processes = cgroup / "payload/init.scope/cgroup.procs"
        return processes.read_text().partition("\n")[0] if processes.exists() else ""

    try:
        machine = Machine(int(until(init_pid)))
        until(lambda: machine.run("systemctl is-system-running || true") in ("running", "degraded"))
        yield machine
        # pytest shows this when a test has failed.
        print(machine.run("journalctl --boot --output=short-precise --lines=200"))
    finally:
        nspawn.kill()  # Its pid namespace, and so the whole machine, goes with it.
        nspawn.wait()
        until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
        for child in sorted(cgroup.glob("**/"), reverse=True):
            child.rmdir()
