"""What holds for SQLite alone: its version, its write lock, and its readers' query plans."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from qdaemon.journal.sqlite import FILE_NAME, SQLite, files
from qdaemon.model.errors import JournalUnavailable, Misconfigured
from tests.journal.node import Site, new_job


def instructions_for_a_status(state_dir, backlog):
    state_dir.mkdir()
    with closing(Site(state_dir, None)) as site:
        node = site.join()
        kinds = [{}, {"delay": 999}, {"concurrency": 1}, {"task": "new"}, {"queue": "other"}]
        node.submit_all([new_job(**kind) for kind in kinds] * backlog)
        node.ask("counts")
        steps = []
        for db in node.journal.reader._spare:
            db._connection.set_progress_handler(lambda: steps.append(1), 1)
        for question in ("counts", "unknown_tasks", "shutdown_counts"):
            node.ask(question)
        node.ask("running", [1, 2, 3])
        node.ask("longest_wait", "default")
        return len(steps)


def test_no_routine_question_grows_with_the_backlog(tmp_path):
    small = instructions_for_a_status(tmp_path / "small", 150)
    assert 0 < small == pytest.approx(instructions_for_a_status(tmp_path / "large", 600), rel=0.01)


def test_sqlite_without_returning_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Misconfigured, match=r"needs 3\.35"):
        SQLite.open(str(tmp_path))


@pytest.fixture
def two(tmp_path, monkeypatch):
    """Two writers, as in an upgrade."""
    monkeypatch.setattr(files, "BUSY_TIMEOUT", 0.01)
    with (
        closing(SQLite.open(str(tmp_path))) as first,
        closing(SQLite.open(str(tmp_path))) as second,
    ):
        yield first, second


def test_nobody_writes_until_a_commit_and_its_checkpoint_are_over(two):
    """SQLite's own lock is gone by the time that COMMIT runs a checkpoint."""
    first, second = two
    execute, tried = first._execute, []

    def commit_and_linger(sql, *params):
        cursor = execute(sql, *params)
        if sql == "COMMIT":
            with pytest.raises(JournalUnavailable, match="locked"), second.transaction(sync=False):
                pass
            tried.append(second.blocker())
        return cursor

    first._execute = commit_and_linger
    with first.transaction(sync=False):
        first.run("UPDATE clock SET shift = 1")
    assert tried == [os.getpid()]
    with second.transaction(sync=False):
        assert second.value("SELECT shift FROM clock") == 1


def test_the_checkpoint_at_exit_never_runs_beside_a_write(two, tmp_path):
    first, second = two
    with first.transaction(sync=False):
        first.run("INSERT INTO paused_queues VALUES ('checkpointed')")
    with closing(second.another()) as leaving:
        with first.transaction(sync=False):
            leaving.tidy()
        assert b"checkpointed" not in (tmp_path / FILE_NAME).read_bytes()
        leaving.tidy()
        assert b"checkpointed" in (tmp_path / FILE_NAME).read_bytes()


@pytest.mark.parametrize("writer", [0, 1], ids=["its own", "another process's"])
def test_a_sync_covers_earlier_commits_though_it_only_repeats_a_value(two, tmp_path, writer):
    """SQLite syncs only a commit that adds to its log."""
    db, log = two[0], tmp_path / f"{FILE_NAME}-wal"
    with db.transaction(sync=True):
        pass
    with two[writer].transaction(sync=False):
        two[writer].run("UPDATE clock SET shift = 1")
    size = log.stat().st_size
    with db.transaction(sync=True):
        assert db.run("UPDATE clock SET shift = 1") == 1
    assert log.stat().st_size > size


def test_a_sync_with_nothing_to_save_writes_only_to_show_that_a_fault_has_passed(two, tmp_path):
    db, log = two[0], tmp_path / f"{FILE_NAME}-wal"

    def sync_writes():
        size = log.stat().st_size
        with db.transaction(sync=True):
            pass
        return log.stat().st_size != size

    assert [sync_writes(), sync_writes()] == [True, False]
    db._checkpoint = lambda: None  # It would start the log over, in the space that it has.
    with pytest.raises(JournalUnavailable), db.transaction(sync=False):
        raise sqlite3.OperationalError("disk I/O error")
    assert [sync_writes(), sync_writes()] == [True, False]


def test_the_next_daemon_has_next_to_nothing_to_copy_from_the_log(two, tmp_path):
    with closing(two[0].another()) as leaving:
        leaving.tidy()
    for name in (FILE_NAME, f"{FILE_NAME}-wal"):  # As a process leaves them, with no close.
        shutil.copy(tmp_path / name, tmp_path / f"next-{name}")
    with closing(sqlite3.connect(tmp_path / f"next-{FILE_NAME}")) as db:
        assert db.execute("PRAGMA wal_checkpoint").fetchone() == (0, 1, 1)
