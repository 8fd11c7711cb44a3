"""The thread that keeps this node among the others on PostgreSQL, through a drain as well.

It renews the lease, wakes the dispatcher with other hosts' news, and rejoins after a lost lease.
"""

import threading
import time

from qdaemon.daemon.fence import Fence
from qdaemon.engine.dispatcher import Dispatcher
from qdaemon.journal.postgres import Postgres
from qdaemon.journal.postgres.lease_connection import LeaseConnection
from qdaemon.runtime.logs import Logs
from qdaemon.system import threads
from qdaemon.system.log import own_logger

log = own_logger(__name__)

_RENEWALS_PER_LEASE = 10
_RETRY_AFTER = 0.25
_FIRST_RENEWAL_TIMEOUT = 1.0


class LeaseKeeper:
    def __init__(self, dispatcher: Dispatcher, logs: Logs) -> None:
        db = dispatcher.journal.db
        assert isinstance(db, Postgres)
        self._dispatcher = dispatcher
        self._node = dispatcher.journal.node
        self._interval = db.lease / _RENEWALS_PER_LEASE
        self._connection = LeaseConnection(db, self._node.id, self._on_news)
        self._fence = Fence(dispatcher.pool, db.lease, logs)
        self._renewed = threading.Event()

    def start(self) -> None:
        threads.start("lease", self._keep, may_return=True, urgent=True)
        self._renewed.wait(_FIRST_RENEWAL_TIMEOUT)  # So that ready means that jobs can start.

    def _keep(self) -> None:
        while self._node.state != "stopped" or not self._dispatcher.writable:
            try:
                self._renew_and_listen()
            except Exception as error:  # Out of descriptors or threads too: that may pass.
                log.debug("could not renew the lease: %s", error)
                self._dispatcher.wake()  # So that it finds out too, and /readyz says so.
                time.sleep(min(_RETRY_AFTER, self._interval))

    def _renew_and_listen(self) -> None:
        sent_at = time.monotonic()
        if self._connection.renew():
            self._fence.renewed(sent_at)
            self._renewed.set()
        elif self._node.state != "stopped":
            self._fence.lost()
            if not self._dispatcher.pool.running():
                self._dispatcher.call_and_refresh(lambda journal: journal.node.rejoin()).result()
                log.warning("other hosts took this one for dead, and its jobs; it has rejoined")
                return
        while (left := sent_at + self._interval - time.monotonic()) > 0:
            self._connection.listen(left)

    def _on_news(self, news: str) -> None:
        if news == "work":
            self._dispatcher.wake()
        else:
            self._dispatcher.call_and_refresh(lambda journal: None)
