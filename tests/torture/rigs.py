"""The kinds of torture. Each has its hosts, the store that their journal is in, and its faults."""

from collections.abc import Callable
from typing import NamedTuple

from tests.torture import servers
from tests.torture.disk import Disk, Image
from tests.torture.faults.disk import FullDiskFaults, PowerFaults
from tests.torture.faults.fleet import FleetFaults
from tests.torture.host import Host


class Rig(NamedTuple):
    build: Callable
    faults: type


def _on_tmpfs(home, count, timing):
    host = Host(home, 0, timing)
    return [host], Disk(host.home / "disk", 48 + count // 5)


def _on_an_image(home, count, timing):
    host = Host(home, 0, timing)
    return [host], Image(host.home / "disk", 256 + count)


def _on_postgres(home, count, timing):
    urls = map(servers.url_at, servers.HOSTS.values())
    hosts = [Host(home, number, timing, url) for number, url in enumerate(urls)]
    for host in hosts:
        (host.home / "disk").mkdir()
    return hosts, servers.Servers(home, 1024 + 4 * count, timing.patience)


RIGS = {
    "signals": Rig(_on_tmpfs, FullDiskFaults),
    "power": Rig(_on_an_image, PowerFaults),
    "postgres": Rig(_on_postgres, FleetFaults),
}
# The faults of a full run.
FULL = {"postgres": 1000, "power": 800, "signals": 3200}
