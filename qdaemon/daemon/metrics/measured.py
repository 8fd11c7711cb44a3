"""What the metrics read of the service."""

from collections import Counter
from typing import Protocol

from qdaemon.api.daemon import Daemon
from qdaemon.engine.pool import Pool
from qdaemon.engine.release import Release
from qdaemon.settings.schema import Settings


class Measured(Daemon, Protocol):
    pool: Pool
    release: Release
    reloads: Counter[str]
    last_reload_succeeded: bool
    failed_upgrades: int

    @property
    def settings(self) -> Settings: ...
