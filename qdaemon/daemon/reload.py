"""Reload: check everything, then swap at once. On any error nothing changes."""

import os
import time
from concurrent.futures import Future
from dataclasses import fields
from typing import NamedTuple

from qdaemon.api.http.acceptor import Network
from qdaemon.daemon import listeners
from qdaemon.daemon.listeners import Listener
from qdaemon.daemon.service import Service
from qdaemon.engine.catalog import Catalog
from qdaemon.engine.release import source_of
from qdaemon.model.errors import Misconfigured, Refused
from qdaemon.runtime.logs import Logs
from qdaemon.settings import file
from qdaemon.settings.schema import Settings
from qdaemon.system import threads
from qdaemon.system.log import own_logger

log = own_logger(__name__)

NEED_RESTART = ("state_dir", "socket", "database", "lease")
_NEED_UPGRADE = ("modules", "python_path")
_READ_TIMEOUT = 3.0


class _Prepared(NamedTuple):
    catalog: Catalog
    listeners: list[Listener]
    network: Network | None
    log_file: int | None


def reload(service: Service) -> list[str]:
    """Return the top-level keys that changed, or raise Refused."""
    service.systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
    before = service.settings
    preparing = threads.in_background("reload", lambda: _prepare(service))
    try:
        _swap(service, preparing.result(_READ_TIMEOUT))
    except Exception as error:  # Whatever is wrong with a file, it must not end the daemon.
        preparing.add_done_callback(lambda late: _discard(late, service))
        cause = str(error) or f"reading {before.path} took too long"
        log.error("reload failed, and the old settings stay: %s", cause)
        service.reloads["failure"] += 1
        service.last_reload_succeeded = False
        raise Refused("reload_failed", cause) from None
    finally:
        service.systemd.notify("READY=1")  # After a failure too, or systemctl would hang.
    service.reloads["success"] += 1
    service.last_reload_succeeded = True
    changed = _changed(before, service.settings)
    log.info("reloaded; changed: %s", ", ".join(changed) or "nothing")
    return changed


def open_log(settings: Settings) -> int | None:
    try:
        return Logs.open(settings.log.file)
    except OSError as error:
        raise Misconfigured(f"log.file: cannot open {error.filename}: {error.strerror}") from None


def _prepare(service: Service) -> _Prepared:
    old = service.settings
    new = file.load(old.path, as_pid_1=service.process.init is not None)
    for key in _changed(old, new):
        if key in NEED_RESTART + _NEED_UPGRADE:
            way = "restart the daemon" if key in NEED_RESTART else "run qdaemon upgrade, or restart"
            raise Misconfigured(f"{new.files.at(key)}: a reload cannot change this; {way}")
    for name, queue in new.queues.items():
        if source_of(queue, new) not in service.release.sources:
            where = new.files.at(f"queues.{name}")
            raise Misconfigured(
                f"{where}: a reload cannot change which python or modules a "
                "queue runs; run qdaemon upgrade, or restart"
            )
    catalog = Catalog.build(new, service.release)
    wanted, network = listeners.for_settings(new, service.listeners)
    try:
        return _Prepared(catalog, wanted, network, open_log(new))
    except Misconfigured:
        listeners.close_new(wanted, service.listeners)
        raise


def _discard(preparing: Future[_Prepared], service: Service) -> None:
    """Let go of what a failed reload opened, even if that was after its time was up."""
    if not preparing.exception():
        prepared = preparing.result()
        listeners.close_new(prepared.listeners, service.listeners)
        if prepared.log_file is not None:
            os.close(prepared.log_file)


def _swap(service: Service, prepared: _Prepared) -> None:
    catalog, process = prepared.catalog, service.process
    try:
        service.pool.configure(catalog)  # First, as the only step that can fail.
    except Misconfigured:
        service.pool.configure(service.catalog)
        raise
    service.dispatcher.configure(catalog)
    service.catalog = catalog
    process.logs.switch_to(prepared.log_file)
    process.logs.set_level(catalog.settings.log.level)
    if process.init:
        process.init.allow(catalog.settings.shutdown)
    replaced, service.listeners = service.listeners, prepared.listeners
    moved = service.server.listen_on([each.socket for each in prepared.listeners], prepared.network)
    if prepared.listeners != replaced:
        # The old ones are closed only once the HTTP thread has let go of them.
        moved.add_done_callback(
            lambda _: service.on_main_thread(
                lambda: listeners.publish(prepared.listeners, replaced, service.systemd)
            )
        )


def _changed(old: Settings, new: Settings) -> list[str]:
    keys = [key.name for key in fields(Settings) if key.compare]
    return [key for key in keys if getattr(old, key) != getattr(new, key)]
