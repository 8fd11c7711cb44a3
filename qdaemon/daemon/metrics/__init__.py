"""Prometheus metrics, worked out when they are asked for."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric

from qdaemon.daemon.metrics import jobs, process, schedules
from qdaemon.daemon.metrics.measured import Measured
from qdaemon.model.errors import JournalUnavailable
from qdaemon.system.log import own_logger

log = own_logger(__name__)


class Metrics:
    def __init__(self, service: Measured) -> None:
        self._service = service
        self._writing = threading.Lock()
        self._textfile_failed = False
        self._own = CollectorRegistry(auto_describe=False)
        self._own.register(self)  # type: ignore[arg-type, unused-ignore]
        self._process = CollectorRegistry(auto_describe=False)
        ProcessCollector(registry=self._process)

    def render(self) -> bytes:
        return generate_latest(self._own) + generate_latest(self._process)

    def write_textfile(self) -> None:
        """Without the process metrics, whose names node_exporter uses for its own."""
        if not (path := self._service.settings.metrics.textfile):
            return
        draft = f"{path}.{os.getpid()}"
        with self._writing:
            try:
                with open(draft, "wb") as file:
                    os.fchmod(file.fileno(), 0o644)
                    file.write(generate_latest(self._own))
                os.replace(draft, path)
                self._textfile_failed = False
            except OSError as error:
                if not self._textfile_failed:
                    log.warning("metrics.textfile: cannot write %s: %s", path, error.strerror)
                self._textfile_failed = True
                with suppress(OSError):
                    os.unlink(draft)

    def collect(self) -> Iterator[Metric]:
        service = self._service
        yield from process.of_process(service)
        yield from process.of_release(service)
        yield from jobs.of_workers(service)
        yield from jobs.of_runs(service)
        # A scrape matters most when the journal is in trouble, so it goes on without these.
        with suppress(JournalUnavailable):
            with service.dispatcher.journal.reader.view() as view:
                stored = [*jobs.of_journal(service, view), *process.of_shutdowns(view)]
                stored += schedules.of_schedules(service.catalog, view)
            yield from stored
