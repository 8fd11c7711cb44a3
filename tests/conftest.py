import os
import shutil
import signal
import subprocess
import tempfile

import pytest

from tests import leftovers
from tests.harness import PYTHON, ROOT, Daemon
from tests.hosts import Cable, Fleet
from tests.postgres import Cluster, find_programs


def pytest_configure():
    """A shell starts `pytest &` with these ignored, and every child would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def pytest_sessionstart(session):
    """With PYTHONDONTWRITEBYTECODE set, each of hundreds of daemons would compile the package."""
    if not hasattr(session.config, "workerinput"):
        subprocess.run([PYTHON, "-m", "compileall", "-q", ROOT / "qdaemon"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist, tests that share a daemon stay on one worker, or each would start its own."""
    for item in items:
        if "new_shared_daemon" in item.fixturenames and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(autouse=True)
def _no_process_is_left():
    with leftovers.forbidden():
        yield


@pytest.fixture(autouse=True)
def _task_names_stay_open(monkeypatch):
    """A test that loads a release settles the names of the whole process."""
    monkeypatch.setattr("qdaemon.client.tasks._runs_jobs", False)


def _daemons():
    """Makes daemons that are not started yet, and ends them afterwards."""
    made = []

    def make():
        made.append(Daemon(tempfile.mkdtemp(prefix="qd-")))  # tmp_path is too long for a socket.
        return made[-1]

    yield make
    for daemon in made:
        daemon.close()
        print(daemon.log[-20_000:])  # Shown if the test failed.
        shutil.rmtree(daemon.home, ignore_errors=True)
    for daemon in made:  # One that tests share does not carry the mark of any.
        leftovers.assert_none("TEST_HOME", daemon.home)


new_daemon = pytest.fixture(_daemons, name="new_daemon")
new_shared_daemon = pytest.fixture(_daemons, name="new_shared_daemon", scope="module")


@pytest.fixture
def daemon(new_daemon):
    return new_daemon()


@pytest.fixture(params=["SIGTERM", "SIGKILL"])
def ending(request):
    """Each way for a daemon to end, for what must survive both."""
    return signal.Signals[request.param]


@pytest.fixture(scope="session")
def postgres():
    """One cluster for the whole run. A test that stops it must start it again."""
    if not find_programs():
        pytest.skip("needs Debian's postgresql package")
    # No test cuts its power, and autovacuum would start a process for each database every minute.
    cluster = Cluster(fsync="off", autovacuum_naptime="1d")
    cluster.start = leftovers.allowed()(cluster.start)
    with cluster:
        yield cluster


@pytest.fixture
def database_url(postgres):
    return postgres.scratch_database()


@pytest.fixture
def fleet(database_url, new_daemon):
    return Fleet(new_daemon, database_url)


@pytest.fixture
def cable(postgres):
    cable = Cable(postgres.port)
    yield cable
    cable.close()


def _no_skips_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))
