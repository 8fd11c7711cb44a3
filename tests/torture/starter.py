"""Forks daemons from a process that has done their imports, which are most of a start's cost.

An upgrade's successor still starts from nothing.
"""

import gc
import importlib
import json
import os
import runpy
import subprocess
import sys

_MODULES = ("cli.run", "daemon.main", "engine.runners.coroutine")


class Starter:
    """For PID 1, whose children the daemons become."""

    def __init__(self, env, more_modules):
        command = [sys.executable, "-P", __file__, *_MODULES, *more_modules]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, env=env, text=True, **pipes)

    def start(self, arguments, log):
        """Run `python -m qdaemon` with these, and return its pid."""
        print(json.dumps([arguments, log], default=str), file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())

    def close(self):
        self._process.communicate()


def _serve():
    """Return only in a new daemon, with its arguments and its log."""
    for line in sys.stdin:
        if not os.fork():
            if not (pid := os.fork()):
                return json.loads(line)
            print(pid, flush=True)
            os._exit(0)
        os.wait()
    sys.exit()


def _become_daemon(arguments, log):
    os.setpgid(0, 0)
    null, log = os.open(os.devnull, os.O_RDWR), os.open(log, os.O_WRONLY | os.O_APPEND)
    for theirs, ours in enumerate([null, null, log]):
        os.dup2(ours, theirs)
    os.close(null)
    os.close(log)
    importlib.reload(sys.modules["qdaemon.system.marks"])  # Its import draws the daemon's mark.
    sys.argv[1:] = arguments
    sys.orig_argv = [sys.executable, "-P", "-m", "qdaemon", *arguments]  # An upgrade repeats it.
    runpy.run_module("qdaemon", run_name="__main__")


if __name__ == "__main__":
    for module in sys.argv[1:]:
        importlib.import_module(f"qdaemon.{module}")
    gc.freeze()
    _become_daemon(*_serve())
