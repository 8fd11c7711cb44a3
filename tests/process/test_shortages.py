"""A shortage of descriptors, processes or memory is not the failure of the job that meets it."""

import errno

import pytest

from tests.harness import wait_for

SHORTAGES = """
    import os, resource
    from qdaemon.system.program import Program

    hoard = []

    @qdaemon.task
    def use_up_descriptors(spared):
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        await_gate("hoard")
        try:
            while True:
                hoard.append(os.open("/", os.O_RDONLY))
        except OSError:
            for _ in range(spared):
                os.close(hoard.pop())
        await_gate("release")
        while hoard:
            os.close(hoard.pop())

    @qdaemon.task
    def refuse_processes(number):
        from qdaemon.engine import shortage
        shortage._LASTING = 0
        def start(*args, original=Program.start, **options):
            if os.path.exists(os.path.join(os.environ["TEST_HOME"], "gate-release")):
                return original(*args, **options)
            note("refused")
            raise OSError(number, os.strerror(number))
        Program.start = start
"""
QUEUES = """
    queues.hoarder.workers = 1
    queues.default.workers = 2
    queues.apart = { workers = 1, isolation = "process" }
"""


@pytest.fixture
def daemon(daemon):
    return daemon.configure(QUEUES).add_module(SHORTAGES).start()


def submit_each_kind(daemon, **options):
    command = ["sh", "-c", 'echo "ran command" | tee -a "$TEST_HOME/ledger"']
    return [
        daemon.client.submit_command(command, rerun=False, **options),
        daemon.submit("mark", "process", queue="apart", rerun=False, **options),
    ]


def assert_each_ran_once(daemon, jobs):
    for job in jobs:
        info = job.wait(30)
        assert info["state"] == "succeeded", info["error"]
        assert (info["failures"], info["interruptions"], info["crashes"]) == (0, 0, 0)
        assert len(info["history"]) == 1
    ran = [line for line in daemon.ledger if line.startswith("ran")]
    assert sorted(ran) == ["ran command", "ran process"]


def test_jobs_wait_while_descriptors_are_short(daemon):
    daemon.submit("extra.use_up_descriptors", 1, queue="hoarder")
    jobs = submit_each_kind(daemon, delay=1)
    daemon.open_gate("hoard")
    daemon.wait_for_log("Too many open files")
    daemon.open_gate("release")
    assert_each_ran_once(daemon, jobs)


@pytest.mark.parametrize("number", [errno.EAGAIN, errno.ENOMEM, errno.ENFILE])
def test_jobs_wait_while_no_process_can_start(daemon, number):
    daemon.submit("extra.refuse_processes", number).result(30)
    jobs = submit_each_kind(daemon)
    wait_for(lambda: daemon.ledger.count("refused") >= 4)
    assert daemon.http("GET", "/readyz")[0] == 503
    daemon.wait_for_log("so jobs wait")
    assert daemon.log.count("so jobs wait") == 1
    daemon.open_gate("release")
    assert_each_ran_once(daemon, jobs)
    assert daemon.ledger.count("refused") < 100  # A busy loop makes thousands a second.
    assert daemon.http("GET", "/readyz")[0] == 200


def test_jobs_that_are_waiting_out_a_shortage_cost_a_stop_nothing(daemon):
    daemon.submit("extra.refuse_processes", errno.EAGAIN).result(30)
    jobs = submit_each_kind(daemon)
    wait_for(lambda: daemon.ledger.count("refused") >= 2)
    daemon.restart()
    assert daemon.shutdowns()[0]["outcome"] == "clean"
    assert_each_ran_once(daemon, jobs)


def test_an_interpreter_that_cannot_start_its_own_thread_is_a_shortage(new_daemon):
    daemon = new_daemon().configure('queues.default = { workers = 1, isolation = "process" }')
    (daemon.home / "sitecustomize.py").write_text(
        "import os, sys, threading\n"
        "if '-c' in sys.orig_argv and not os.path.exists(os.environ['TEST_HOME'] + '/gate-go'):\n"
        "    threading.stack_size(2**60)\n"
    )
    daemon.start(env={"PYTHONPATH": f"{daemon.env['PYTHONPATH']}:{daemon.home}"})
    job = daemon.submit("echo", 1)
    daemon.wait_for_log("so jobs wait")
    daemon.open_gate()
    assert job.result(30) == 1
