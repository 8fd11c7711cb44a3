import gc
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext

import pytest

from qdaemon.runtime import payloads
from tests.harness import PATIENCE, wait_for

ARGUMENTS = [[[[1]] * 50_000], {}]
LONG_TEXT = json.dumps([["x" * 70_000], {}])


def test_the_collector_does_not_search_a_large_payload_again_and_again():
    payload, collections = json.dumps(ARGUMENTS), []
    gc.callbacks.append(lambda phase, _: phase == "start" and collections.append(phase))
    try:
        parsed = payloads.parse(payload, "default")
    finally:
        gc.callbacks.pop()
    assert parsed == ARGUMENTS
    assert len(collections) <= 2


@pytest.mark.parametrize("is_on", [True, False])
def test_the_collector_is_left_as_the_application_set_it(is_on):
    (gc.enable if is_on else gc.disable)()
    try:
        with pytest.raises(ValueError):
            payloads.parse(json.dumps(ARGUMENTS)[:-1], "default")
        assert gc.isenabled() == is_on
    finally:
        gc.enable()


def test_a_job_waits_behind_only_one_of_another_queues_large_payloads(monkeypatch):
    in_line, go = [], threading.Event()

    class Turn(nullcontext):
        def __enter__(self):
            in_line.append(threading.current_thread().name)
            assert go.wait(PATIENCE)

    monkeypatch.setattr(payloads, "_one_at_a_time", Turn())
    workers = [
        threading.Thread(target=payloads.parse, args=(LONG_TEXT, queue), name=queue)
        for queue in ["busy"] * 8 + ["quiet"]
    ]
    for worker in workers:
        worker.start()
    wait_for(lambda: {"busy", "quiet"} <= set(in_line))
    at_first = sorted(in_line)
    go.set()
    for worker in workers:
        worker.join()
    assert (at_first, len(in_line)) == (["busy", "quiet"], 9)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_that_another_job_forks_meanwhile_collects_its_garbage(monkeypatch):
    def child_collects():
        if not (pid := os.fork()):
            os._exit(0 if gc.isenabled() else 1)
        return os.waitpid(pid, 0)[1] == 0

    def loads(_):
        wait([forked := other_worker.submit(child_collects)], timeout=0.1)
        return forked

    monkeypatch.setattr(json, "loads", loads)
    with ThreadPoolExecutor(1) as other_worker:
        assert payloads.parse(LONG_TEXT, "default").result()
