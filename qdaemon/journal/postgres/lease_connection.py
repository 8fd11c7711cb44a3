"""A node's second connection: it renews the lease, and hears what other hosts have done.

Apart from the dispatcher's, so that no long or stuck transaction can cost the lease.
"""

import select
from collections.abc import Callable

from qdaemon.journal.postgres import Postgres
from qdaemon.journal.postgres.connecting import connect
from qdaemon.journal.postgres.link import NOW, Link, faults

_RENEW = f"""UPDATE nodes SET seen_at = {NOW}, lease_until = {NOW} + %s
             WHERE id = %s AND state <> 'stopped'"""


class LeaseConnection:
    """Belongs to one thread. Its methods raise JournalUnavailable, and connect anew after that."""

    def __init__(self, writer: Postgres, node: int, on_news: Callable[[str], None]) -> None:
        """`on_news` is given "work" if there may be jobs to claim, or "refresh" for all else."""
        self._writer = writer
        self._node = node
        self._on_news = on_news
        self._link: Link | None = None

    def renew(self) -> bool:
        """False if the node has stopped, or others have taken it for dead."""
        with faults(self._drop):
            link = self._link or self._connect()
            return link.execute(_RENEW, [self._writer.lease, self._node]).rowcount == 1

    def listen(self, seconds: float) -> None:
        """Pass on the next news, if any comes in this time."""
        assert self._link
        with faults(self._drop):
            connection = self._link.connection.pgconn
            poller = select.poll()
            poller.register(connection.socket, select.POLLIN)
            if poller.poll(seconds * 1000):
                connection.consume_input()
            while notice := connection.notifies():
                self._hear(notice.be_pid, notice.extra.decode(errors="replace"))

    def _connect(self) -> Link:
        patience = self._writer.lease / 4
        link = self._link = Link(connect(self._writer.url), patience, patience)
        link.connection.add_notify_handler(lambda notice: self._hear(notice.pid, notice.payload))
        link.execute("LISTEN qdaemon")
        self._on_news("refresh")  # For whatever was said while we were not listening.
        return link

    def _hear(self, sender: int, news: str) -> None:
        if sender != self._writer.backend:
            self._on_news(news)

    def _drop(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()
