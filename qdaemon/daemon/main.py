"""`qdaemon run`, from the signal mask to the exit."""

import faulthandler
import functools
import os
import time
from typing import NoReturn

from qdaemon.daemon.fatal import EX_SOFTWARE, give_up
from qdaemon.daemon.launch import Launch
from qdaemon.daemon.leave import leave
from qdaemon.daemon.loop import Loop
from qdaemon.daemon.service import Process
from qdaemon.daemon.start import start
from qdaemon.daemon.stop import Stop
from qdaemon.daemon.upgrade import Predecessor
from qdaemon.engine.console import Console
from qdaemon.model.errors import CannotStart
from qdaemon.runtime.logs import Logs, about
from qdaemon.system import accidents, descriptors, gil, signals, threads, unmask
from qdaemon.system.init import Init
from qdaemon.system.log import own_logger
from qdaemon.system.systemd import Systemd

log = own_logger(__name__)

# In seconds.
_OUTPUT_TIMEOUT = 0.1
_EXIT_TIMEOUT = 2.0


def run(config: str | None) -> NoReturn:
    signals.block()
    init = Init() if os.getpid() == 1 else None  # These two fork, so they precede every thread.
    predecessor = Predecessor.find()
    launch = Launch.note()
    systemd = Systemd()
    logs = Logs(journald=systemd.owns_stderr)
    Console(logs)
    descriptors.raise_limit()
    threads.on_loss(functools.partial(give_up, logs))
    accidents.catch_final_exits(functools.partial(give_up, logs))
    unmask.install()
    faulthandler.enable()  # The watchdog's SIGABRT, or a task's segfault, leaves stacks.
    gil.switch_often()

    try:
        process = Process(launch, init, predecessor is not None, systemd, logs)
        service = start(config, process, predecessor)
        gil.set_urgent(True)  # Only now, or the threads that imports start would be so too.
        loop = Loop(service)
        loop.wait(lambda: service.budget)
        assert service.budget
        Stop(service, loop, service.budget).run()
    except CannotStart as error:
        log.error("%s", error, extra=about(detail=error.detail))
        if predecessor:
            logs.wait_until_written(_OUTPUT_TIMEOUT)  # It kills us as soon as it hears.
            predecessor.report(error)
        else:
            systemd.notify(status=str(error))
        leave(error.status, logs, time.monotonic() + _EXIT_TIMEOUT)
    except BaseException:  # The journal is not flushed, so there are no exit handlers.
        log.exception("qdaemon met an error of its own")
        logs.wait_until_written(_OUTPUT_TIMEOUT)
        os._exit(EX_SOFTWARE)
