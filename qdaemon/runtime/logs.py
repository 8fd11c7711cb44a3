"""The daemon's log: a file, journald or stderr.

Entries pass through a bounded queue to one writer thread, so a blocked pipe or disk costs log
lines and never holds up the daemon or a stop.
"""

import logging
import os
from collections.abc import Callable
from contextlib import suppress

from qdaemon.model.job import Claim
from qdaemon.model.report import title_of
from qdaemon.runtime import app_logging
from qdaemon.runtime.app_logging import Notice
from qdaemon.runtime.entries import Entry, entry_of
from qdaemon.runtime.job import current_run
from qdaemon.runtime.state import Raised
from qdaemon.system import log as own
from qdaemon.system.conveyor import Conveyor

log = own.own_logger(__name__)

_MOST_QUEUED = 10_000
_MOST_UNTOLD = 1000
_BATCH_BYTES = 65_536
_SYSLOG_PRIORITIES = {0: 7, 1: 7, 2: 6, 3: 4, 4: 3}  # By a tenth of the level.
_SYSLOG_CRITICAL = 2

_active: "Logs | None" = None


def about(
    claim: Claim | None = None, *, detail: str | None = None, tell: bool = True
) -> dict[str, object]:
    """A record's `extra`: its job, lines to show under it, and whether the application hears."""
    return {"qdaemon_claim": claim, "qdaemon_detail": detail, "qdaemon_tell": tell}


def add(entry: Entry, claim: Claim | None) -> None:
    """Put what the application has printed or logged in the daemon's log."""
    if _active:
        _active.add(entry, claim, may_wait=True)


def tell(notice: Notice, raised: Raised | None = None, *, may_wait: bool) -> None:
    """Have the application's handlers in this process hear of something, on a thread of theirs."""
    if _active:
        _active.handlers.offer(lambda: app_logging.tell(notice, raised), may_wait=may_wait)


class Logs:
    """There is one. Any thread may call it; the file and the batch are the writer's."""

    def __init__(self, *, journald: bool) -> None:
        global _active
        self._file: int | None = None
        self._batch = bytearray()  # Beside busy jobs, each write costs a wait for the GIL.
        self._send_to_journald: Callable[..., None] | None = None
        if journald:
            with suppress(ImportError):  # Without the extra, journald still gets our stderr.
                from systemd.journal import send

                self._send_to_journald = send
        self._writer = Conveyor("log", _MOST_QUEUED, _note_dropped, self._write_batch, urgent=True)
        self.handlers = Conveyor("log-handlers", _MOST_UNTOLD, _note_untold, lambda: None)
        os.register_at_fork(after_in_child=self._drop_batch)
        _active = self
        own.send_to(self._take_own)

    def set_level(self, level: str) -> None:
        app_logging.set_level(level)

    @staticmethod
    def open(path: str | None) -> int | None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        return None if path is None else os.open(path, flags, 0o640)

    def switch_to(self, file: int | None) -> None:
        """From here on, write to what `open` returned."""

        def switch() -> None:
            with suppress(OSError):
                self._write_batch()
            previous, self._file = self._file, file
            if previous is not None:
                os.close(previous)

        self._writer.put(switch)

    def wait_until_written(self, timeout: float) -> bool:
        return self._writer.wait(timeout)

    def add(self, entry: Entry, claim: Claim | None, *, may_wait: bool) -> None:
        subject = f"job {claim.id} {title_of(claim)}: " if claim else ""
        data = entry.encode(subject)
        self._writer.offer(lambda: self._write(entry, claim, subject, data), may_wait=may_wait)

    def _take_own(self, record: logging.LogRecord) -> None:
        run = current_run()
        claim = getattr(record, "qdaemon_claim", None) or (run.claim if run else None)
        entry = entry_of(record)
        self.add(entry, claim, may_wait=False)
        if record.levelno >= logging.WARNING and getattr(record, "qdaemon_tell", True):
            error = record.exc_info[1] if record.exc_info else None
            notice = Notice.about(claim, record.name, record.levelno, entry.lines[0])
            tell(notice, None if error is None else Raised(error, None), may_wait=False)

    def _write(self, entry: Entry, claim: Claim | None, subject: str, data: bytes) -> None:
        if self._file is not None or not self._send_to_journald:
            self._batch += data
            if len(self._batch) >= _BATCH_BYTES:
                self._write_batch()
            return
        # Only these fields: JournalHandler would also send the record's raw arguments.
        fields = dict(zip(("CODE_FILE", "CODE_LINE", "CODE_FUNC"), entry.source, strict=False))
        if claim:
            fields |= {
                "QDAEMON_JOB_ID": str(claim.id),
                "QDAEMON_TASK": claim.task,
                "QDAEMON_QUEUE": claim.queue,
            }
        priority = _SYSLOG_PRIORITIES.get(entry.level // 10, _SYSLOG_CRITICAL)
        self._send_to_journald(
            entry.text(subject), PRIORITY=str(priority), SYSLOG_IDENTIFIER="qdaemon", **fields
        )

    def _write_batch(self) -> None:
        data, self._batch = self._batch, bytearray()
        while data:
            data = data[os.write(2 if self._file is None else self._file, data) :]

    def _drop_batch(self) -> None:
        self._batch = bytearray()


def _note_dropped(lines: int) -> None:
    log.warning("%d log lines were dropped", lines)


def _note_untold(records: int) -> None:
    message = "the application's log handlers were too slow, and missed %d records"
    log.warning(message, records, extra=about(tell=False))
