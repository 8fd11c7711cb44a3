"""The run's own network, which is only loopback. Each party has an address that can be cut off."""

import subprocess
from contextlib import contextmanager


def bring_up():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@contextmanager
def cut(address):
    """Open connections go silent, and new ones find no route."""
    route = ["unreachable", f"{address}/32", "table", "local"]
    subprocess.run(["ip", "route", "add", *route], check=True)
    try:
        yield
    finally:
        subprocess.run(["ip", "route", "delete", *route], check=True)
