"""The start: from a settings file to a daemon that has recovered and is serving."""

import functools
import os
import posix
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from qdaemon import __version__
from qdaemon.api.http.acceptor import Network
from qdaemon.daemon import await_database, listeners, state_dir
from qdaemon.daemon.listeners import Listener
from qdaemon.daemon.reload import open_log
from qdaemon.daemon.service import Process, Service
from qdaemon.daemon.upgrade import Predecessor
from qdaemon.engine.catalog import Catalog
from qdaemon.engine.release import Release
from qdaemon.journal import Journal, nodes, open_database, sqlite
from qdaemon.model.errors import AlreadyRunning, CannotStart, JournalUnavailable
from qdaemon.model.text import counted
from qdaemon.settings import file
from qdaemon.settings.schema import Settings
from qdaemon.system import accidents, children, signals, threads
from qdaemon.system.log import own_logger

log = own_logger(__name__)

_WAIT_FOR_THE_DYING = 5.0


def start(config: str | None, process: Process, predecessor: Predecessor | None) -> Service:
    """Raises CannotStart."""
    settings = file.load(config and os.path.abspath(config), as_pid_1=process.init is not None)
    if process.init:
        process.init.allow(settings.shutdown)
    state_dir.check_owner(settings.state_dir)
    if predecessor:
        predecessor.check(settings)
        lock, inherited = predecessor.state_lock, predecessor.listeners
    else:
        lock = state_dir.take(settings.state_dir)
        inherited = [Listener(name, each, True) for name, each in process.systemd.passed_sockets()]
    os.environ["QDAEMON_SOCKET"] = settings.socket  # So that jobs can submit jobs.
    os.environ.pop("QDAEMON_URL", None)  # It would take them to another daemon.

    listening = inherited
    try:
        with _leaving_if_stopped(settings, process):
            log_file = open_log(settings)
            # Bound before the slow part, so that clients who come early wait instead of failing.
            bind = listeners.for_settings if predecessor else _bind
            listening, network = bind(settings, inherited)
            release = Release.load(settings)
            catalog = Catalog.build(settings, release)
            join = functools.partial(_join_journal, settings, release, in_use=bool(predecessor))
            if settings.database and not predecessor:
                journal = await_database.wait_for(join, listening, network, process.systemd)
            else:
                journal = join()
    except CannotStart:
        listeners.remove_files([each for each in listening if each not in inherited])
        raise
    signals.claim_handlers()
    accidents.catch_stray_signals()
    assert journal.node.lock is not None
    children.start_guard(journal.node.lock)
    service = Service(process, release, catalog, journal, listening, lock)
    if settings.database:
        _join_other_hosts(service)

    quiet = predecessor.wait_for_handover() if predecessor else False
    state_dir.sign(lock)
    process.logs.switch_to(log_file)
    process.logs.set_level(settings.log.level)
    _recover(service, wait_for_the_dying=predecessor is None)
    listeners.publish(listening, inherited, process.systemd)
    if not signals.stop_is_pending():
        service.set_quiet(quiet)
    service.server.listen_on([listener.socket for listener in listening], network).result()
    process.systemd.notify("READY=1", status=service.status_line())
    _announce(service, network)
    return service


def _bind(settings: Settings, inherited: list[Listener]) -> tuple[list[Listener], Network | None]:
    """A process that has just handed over, to one that then died, may still have our addresses."""
    give_up_at, has_said = time.monotonic() + _WAIT_FOR_THE_DYING, False
    while time.monotonic() < give_up_at and nodes.any_alive(settings.state_dir):
        try:
            return listeners.for_settings(settings, inherited)
        except (listeners.PortTaken, AlreadyRunning) as error:
            if not has_said:
                log.info("trying again, since an earlier process is still there: %s", error)
        has_said = True
        time.sleep(0.02)
    return listeners.for_settings(settings, inherited)


def _join_journal(settings: Settings, release: Release, *, in_use: bool) -> Journal:
    try:
        return Journal(open_database(settings, in_use=in_use), settings.state_dir, release.name)
    except OSError as error:
        raise JournalUnavailable(str(error)) from None


def _join_other_hosts(service: Service) -> None:
    from qdaemon.daemon.lease import LeaseKeeper  # It imports psycopg.

    LeaseKeeper(service.dispatcher, service.process.logs).start()
    if os.path.exists(unused := os.path.join(service.settings.state_dir, sqlite.FILE_NAME)):
        log.warning("the jobs in %s are not run; qdaemon migrate would have moved them", unused)


def _recover(service: Service, *, wait_for_the_dying: bool) -> None:
    """Start the dispatcher, whose first refresh makes dead processes' jobs runnable again."""
    dispatcher = service.dispatcher
    joined = dispatcher.call_and_refresh(lambda journal: journal.set_state("running"), insist=True)
    dispatcher.start()
    give_up_at = time.monotonic() + _WAIT_FOR_THE_DYING
    try:
        joined.result(_WAIT_FOR_THE_DYING)
    except TimeoutError:
        if wait_for_the_dying:  # After a handover there is no way back, so we serve regardless.
            raise JournalUnavailable("the journal cannot be written") from None
    # A dead process's lock stays held until its guard has killed its children.
    while wait_for_the_dying and time.monotonic() < give_up_at and not signals.stop_is_pending():
        older = dispatcher.shared.predecessors
        if not dispatcher.shared.recovering and all(
            node.state == "lingering" and os.path.exists(f"/proc/{node.pid}") for node in older
        ):
            return
        time.sleep(0.005)
        dispatcher.call_and_refresh(lambda journal: None, insist=True)


def _announce(service: Service, network: Network | None) -> None:
    settings = service.settings
    workers = sum(queue.workers for queue in settings.queues.values())
    log.info(
        "qdaemon %s is ready: pid %d, %s, %s, socket %s",
        *(__version__, os.getpid(), counted(len(service.catalog.tasks), "task")),
        *(counted(workers, "worker"), settings.socket),
    )
    if network:
        log.info("the API is also at %s", network.url)
    for name, spec in service.catalog.tasks.items():
        if spec.options.queue not in settings.queues:
            log.warning("the task %s names the undeclared queue %s", name, spec.options.queue)


@contextmanager
def _leaving_if_stopped(settings: Settings, process: Process) -> Iterator[None]:
    """Imports need the main thread, so a stop stays pending. It must still end on time."""
    over = threading.Event()

    def watch() -> None:
        while not signals.stop_is_pending():
            if over.wait(0.05):
                return
        if not over.wait(settings.shutdown.deadline):
            log.warning("stopped while still starting; no job had been taken")
            process.logs.wait_until_written(0.1)
            posix._exit(0)  # From a thread, `os._exit(0)` is taken for a task's accident.

    threads.start("start-watch", watch, may_return=True)
    try:
        yield
    finally:
        over.set()
