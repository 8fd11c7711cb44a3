"""What a tree of real processes is found to hold."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from qdaemon.system import marks, memory
from tests.harness import ROOT

MB = 2**20
PRELUDE = """
import ctypes, mmap, os, sys, threading
def hold(): return b"x" * 30 * 2**20
def stay(): print(os.getpid(), flush=True); os.read(0, 1); os._exit(0)
"""


@contextmanager
def running(code):
    """The pids of the first process and of the one that says it is ready."""
    argv = [sys.executable, "-IS", "-c", PRELUDE + code]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process.pid, int(process.stdout.readline())
        process.stdin.close()
        process.stdout.read()


@pytest.mark.parametrize(
    ("code", "held"),
    [
        ("a = hold(); stay()", 30),
        ("a = mmap.mmap(-1, 30 * 2**20); a.write(hold()); stay()", 30),
        ("a = mmap.mmap(-1, 2**30, mmap.MAP_PRIVATE); stay()", 0),
        ("os.fork() and os.wait() or os.fork() and os.wait(); a = hold(); stay()", 30),
        ("a = hold(); os.fork() and os.wait() or os.fork() and os.wait(); stay()", 30),
        ("a = hold(); os.fork() and os.wait(); os.setsid(); b = hold(); stay()", 60),
    ],
    ids=["own", "shared", "untouched", "a grandchild's", "forked", "in another session"],
)
def test_a_tree_holds_each_page_that_it_has_written_once(code, held):
    with running(code.replace("os.wait()", "os._exit(os.wait()[1])")) as (pid, _):
        assert held * MB <= memory.of_tree(pid) < (held + 15) * MB
        assert memory.estimate([pid], (held + 15) * MB) <= (held + 15) * MB
        assert memory.estimate([pid], held * MB) > held * MB


def test_a_mapped_file_does_not_count():
    code = "f = open(os.path.realpath(sys.executable)); "
    code += "maps = [mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ) for _ in range(20)]; "
    with running(code + "[each.find(b'no such text' * 9) for each in maps]; stay()") as (pid, _):
        assert memory.estimate([pid], 2**40) < 15 * MB


def test_a_child_that_has_yet_to_exec_does_not_double_its_parent(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    code = f"""a = hold(); print(os.getpid(), flush=True)
os.posix_spawn("/bin/true", ["true"], {{}}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "{fifo}", 0, 0)])
os.wait()"""
    with running(code) as (pid, _):
        try:
            while memory.estimate([pid], 2**40) < 60 * MB:
                os.sched_yield()
            assert memory.of_tree(pid) < 45 * MB
        finally:
            fifo.write_text("")


def test_the_children_of_this_process_include_one_that_has_detached():
    before = memory.of_children()
    with running("os.fork() and os._exit(0); a = hold(); stay()") as (first, orphan):
        os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
        marks.put_on(orphan, marks.new())
        assert 29 * MB <= memory.of_children() - before < 45 * MB
        os.kill(orphan, signal.SIGKILL)


def test_so_they_do_where_the_leader_of_the_session_is_outside_the_container():
    if os.geteuid() != 0:
        pytest.skip("needs root, to make a PID namespace")
    test = test_the_children_of_this_process_include_one_that_has_detached.__name__
    code = f"import os, {__name__} as tests; assert os.getsid(0) == 0; tests.{test}()"
    under_an_init = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@" || exit', ""]
    subprocess.run([*under_an_init, sys.executable, "-c", code], cwd=ROOT, check=True)


def test_a_process_that_has_gone_holds_nothing():
    with running("stay()") as (pid, _):
        pass
    assert memory.of_tree(pid) == 0
