"""What must be on disk first is on disk first, as strace sees it."""

import os
import re
import shutil
import signal

import pytest

SYNC = r"f(data)?sync\(\d+<[^>]*journal\.db-wal>\)"


@pytest.fixture
def trace(daemon):
    """Starts the daemon. Calling it stops the daemon, and gives its system calls as they ended."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    path = daemon.home / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-z", "-y", "-s", "5000", "-o", path]
    strace += ["-e", "trace=pwrite64,write,writev,sendto,sendmsg,fsync,fdatasync"]
    # A slow disk: whatever does not wait for the sync will overtake it.
    strace += ["-e", "inject=fsync,fdatasync:delay_enter=50ms"]
    daemon.configure("[queues.once]\n[queues.handlers]").add_module("""
        @qdaemon.task(queue="handlers")
        def handle(job):
            note("handled")

        @qdaemon.task(on_failure="extra.handle")
        def fail():
            raise ValueError

        @qdaemon.task
        def save():
            qdaemon.current_job().checkpoint("half" + "way")
            note("checkpoint returned")
    """).start(prefix=strace)
    pid = daemon.status()["pid"]

    def finish():
        os.kill(pid, signal.SIGTERM)
        assert daemon.wait() == 0
        return path.read_text().splitlines()

    return finish


def assert_synced_between(calls, written, acted):
    def first(pattern, start=0):
        return next(n for n in range(start, len(calls)) if re.search(pattern, calls[n]))

    write = first(rf"pwrite64\(\d+<[^>]*journal\.db-wal>.*{written}")
    assert write < first(SYNC, write) < first(acted)


def test_submission_batch_checkpoint_and_only_start_each_wait_for_their_sync(daemon, trace):
    daemon.submit("echo", "one-job").wait(30)
    daemon.client.submit_many({"task": "jobs.echo", "args": [f"batch-{n}"]} for n in range(3))
    daemon.submit("extra.save").wait(30)
    # Delayed, so that the claim does not share the submission's sync.
    daemon.submit("mark", "once", queue="once", rerun=False, delay=0.3).wait(30)

    calls = trace()
    assert_synced_between(calls, "one-job", r"HTTP/1\.1 201")
    assert_synced_between(calls, "batch-2", r'socket:.*\{\\"ids\\"')
    assert_synced_between(calls, "halfway", "ledger>.*checkpoint returned")
    assert_synced_between(calls, "runningonce", "ledger>.*ran once")


def test_job_that_the_daemon_makes_does_not_start_before_its_id_is_synced(daemon, trace):
    daemon.submit("extra.fail")
    daemon.wait_for_ledger("handled")
    assert_synced_between(trace(), "runninghandlers", "ledger>.*handled")
