"""Starts that must be refused, with the cause, and those that must not."""

import os
import socket
import sqlite3
from contextlib import closing

import pytest

from tests.harness import wait_for


def refusal(daemon):
    """The log of a start that ends with status 78."""
    assert daemon.launch().wait() == 78
    assert not daemon.heard("READY=1")
    return daemon.log


def change_setting(daemon, old, new):
    daemon.config.write_text(daemon.config.read_text().replace(f'"{old}"', f'"{new}"'))


def test_wrong_setting_names_the_file_the_key_and_the_nearest(daemon):
    log = refusal(daemon.configure("[shutdown]\ndeadlin = 5"))
    assert f"{daemon.config}: shutdown.deadlin: unknown key; did you mean 'deadline'?" in log
    assert "shutdown.deadlin" in wait_for(lambda: daemon.heard("STATUS="))[0]
    assert not daemon.state_dir.exists()


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("[shutdown", "not valid TOML"),
        pytest.param(f"a = {'9' * 5000}", "not valid TOML", id="long number"),
        pytest.param(f"a = {'[' * 5000}", "not valid TOML", id="deep"),
        ('[log]\nfile = "missing/log"', "log.file: cannot open"),
    ],
)
def test_unusable_settings(daemon, toml, cause):
    assert cause in refusal(daemon.configure(toml))


def test_missing_settings_file(daemon):
    daemon.config.unlink()
    assert str(daemon.config) in refusal(daemon)


def test_settings_from_a_windows_editor_load(daemon):
    daemon.config.write_bytes(b"\xef\xbb\xbf" + daemon.config.read_bytes().replace(b"\n", b"\r\n"))
    assert daemon.start().submit("add", 1, 2).result(30) == 3


@pytest.mark.parametrize(
    ("source", "cause"), [("1 / 0", "ZeroDivisionError"), ("raise SystemExit(0)", "SystemExit")]
)
def test_module_that_fails_to_import_shows_its_traceback(daemon, source, cause):
    log = refusal(daemon.add_module(source))
    assert 'extra.py", line 3' in log
    assert cause in log
    assert not daemon.socket.exists()


def test_metrics_port_that_is_taken(daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        log = refusal(daemon.configure(f'[metrics]\nlisten = "{address}"'))
    assert f"metrics.listen: cannot listen on {address}: Address already in use" in log


def test_socket_path_that_is_too_long(daemon):
    change_setting(daemon, "qdaemon.sock", "s" * 120)
    assert "is too long" in refusal(daemon)


def test_stale_socket_is_replaced(daemon):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(daemon.socket))
    assert daemon.start().http("GET", "/healthz") == (200, "ok\n")


def test_file_in_the_sockets_place_is_left_alone(daemon):
    daemon.socket.write_text("precious")
    assert "is not a socket" in refusal(daemon)
    assert daemon.socket.read_text() == "precious"


def test_journal_that_cannot_be_read_is_left_untouched(daemon):
    daemon.start().submit("add", 1, 2).result(30)
    daemon.stop()
    journal = daemon.state_dir / "journal.db"
    with closing(sqlite3.connect(journal)) as database:
        database.execute("PRAGMA user_version = 9999")
    newer = journal.read_bytes()
    damaged = newer[:4096] + b"\xa5" * (len(newer) - 4096)

    for content, cause in [(newer, "newer"), (damaged, "corrupt"), (b"text" * 999, "corrupt")]:
        journal.write_bytes(content)
        assert cause in refusal(daemon).splitlines()[-1]
        assert journal.read_bytes() == content


@pytest.mark.parametrize("exists", [True, False])
def test_root_neither_imports_nor_writes_for_another_users_daemon(daemon, exists):
    if os.geteuid() != 0:
        pytest.skip("needs root, to give a directory away")
    theirs = daemon.state_dir if exists else daemon.home
    theirs.mkdir(exist_ok=True)
    os.chown(theirs, 60001, 60001)
    assert "run it as its owner: sudo -u " in refusal(daemon.add_module("note('imported')"))
    assert daemon.ledger == []
    assert not daemon.state_dir.exists() or not any(daemon.state_dir.iterdir())


def test_request_during_slow_imports_waits_for_the_start(daemon):
    daemon.add_module("note('importing'); await_gate('import')").launch()
    daemon.wait_for_ledger("importing")
    with socket.socket(socket.AF_UNIX) as early:
        early.settimeout(30)
        early.connect(str(daemon.socket))
        early.sendall(b"GET /readyz HTTP/1.1\r\nHost: qdaemon\r\n\r\n")
        daemon.open_gate("import")
        assert early.recv(4096).startswith(b"HTTP/1.1 200 ")


def test_stop_ends_a_start_that_hangs_on_its_log_file(daemon):
    os.mkfifo(daemon.home / "unread")
    daemon.configure('[log]\nfile = "unread"\n[shutdown]\ndeadline = 0.2').launch()
    wait_for((daemon.state_dir / "daemon.lock").exists)
    assert daemon.stop() == 0


def test_python_without_pidfd_open_or_setsid_runs_and_ends_commands(daemon):
    (daemon.home / "sitecustomize.py").write_text(
        "import os\n"
        "def posix_spawnp(*args, setsid=False, real=os.posix_spawnp, **options):\n"
        "    if setsid:\n"
        "        raise NotImplementedError\n"
        "    return real(*args, **options)\n"
        "os.posix_spawnp = posix_spawnp\n"
        "vars(os).pop('pidfd_open', None)\n"
    )
    daemon.env["PYTHONPATH"] += f":{daemon.home}"
    job = daemon.start().client.submit_command(["sleep", "600"], timeout=0.1)
    assert job.wait(30)["error"]["code"] == "timeout"
    assert daemon.cli("stop").returncode == 0


def test_a_lock_file_that_cannot_be_read_is_named(daemon):
    (daemon.state_dir / "nodes" / "7.lock").mkdir(parents=True)
    assert daemon.launch().wait() == 74
    assert "7.lock" in daemon.log and "Traceback" not in daemon.log
