"""Which daemon a command has reached, on a host that may have several."""

from typing import NamedTuple, Self

from qdaemon.cli.remote import Remote
from qdaemon.model.errors import Error


class Identity(NamedTuple):
    address: str
    unit: str | None = None
    version: str | None = None
    release: str | None = None

    @classmethod
    def ask(cls, remote: Remote, timeout: float = 5.0) -> Self:
        """A daemon that cannot say is still known by its address."""
        try:
            # After an upgrade, a connection that is already open leads to the old process.
            status = remote.anew().request("GET", "/v1/status", timeout=timeout)
        except Error:
            status = {}
        releases = (
            node["release"]
            for node in status.get("nodes") or ()
            if node["local"] and node["pid"] == status["pid"]
        )
        address = remote.url or remote.socket
        return cls(address, status.get("unit"), status.get("version"), next(releases, None))

    @property
    def code(self) -> str:
        version = f"qdaemon {self.version}" if self.version else "new code"
        return f"the release {self.release}, on {version}" if self.release else version

    def __str__(self) -> str:
        return self.unit or f"the daemon at {self.address}"
