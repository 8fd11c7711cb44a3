"""The state directory, which one user owns and one daemon runs on."""

import os
import shlex
import time
from contextlib import suppress

from qdaemon.engine import output
from qdaemon.model.errors import AlreadyRunning, Misconfigured
from qdaemon.system import descriptors, users

_WAIT_FOR_LOCK = 0.5  # A process that was just killed may not have let go yet.


def check_owner(path: str) -> None:
    """So that sudo leaves no root-owned files, and imports no task as root."""
    nearest = path
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    owner, me = os.stat(nearest).st_uid, os.geteuid()
    if owner == me or (nearest != path and me != 0):
        return
    user = _user_name(owner)
    whose = f"belongs to {user}" if nearest == path else f"would be made inside {user}'s {nearest}"
    advice = f"run it as its owner: sudo -u {user} qdaemon ..."
    if owner == 0:  # Most likely made with sudo, and no reason to run jobs as root.
        chown = f"sudo chown -R {_user_name(me).lstrip('#')} {shlex.quote(path)}"
        advice = f"name another directory or, if this one is for this daemon alone: {chown}"
    raise Misconfigured(f"state_dir: {path} {whose}, and this is {_user_name(me)}; {advice}")


def take(path: str) -> int:
    """Create the directory if need be, and return the lock that makes it ours."""
    lock_path = os.path.join(path, "daemon.lock")
    give_up_at = time.monotonic() + _WAIT_FOR_LOCK
    try:
        os.makedirs(path, 0o700, exist_ok=True)
        os.makedirs(output.directory(path), 0o700, exist_ok=True)
        while (lock := descriptors.try_lock(lock_path)) is None:
            if time.monotonic() > give_up_at:
                with open(lock_path) as file:
                    holder = file.read().strip() or "unknown"
                raise AlreadyRunning(f"another qdaemon (pid {holder}) is running on {path}")
            time.sleep(0.01)
    except OSError as error:
        raise Misconfigured(f"state_dir: cannot use {error.filename}: {error.strerror}") from None
    sign(lock)
    return lock


def sign(lock: int) -> None:
    """Only for the message above: the lock itself is what counts."""
    with suppress(OSError):
        os.pwrite(lock, f"{os.getpid():<10}\n".encode(), 0)


def _user_name(uid: int) -> str:
    """As sudo takes it."""
    return users.name_of(uid) or f"#{uid}"
