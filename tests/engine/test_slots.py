from qdaemon.engine import slots as module
from qdaemon.engine.slots import Slots
from tests.engine.rig import claim


def slots_with(size, *, held=0, job_takes=1.0):
    slots = Slots("default")
    slots.size = size
    slots.learn(job_takes * 10**6, 10**6)
    slots.hand_out([claim("noop") for _ in range(held)])
    return slots


def test_room_is_what_neither_this_process_nor_an_older_one_holds():
    assert slots_with(4, held=1).room(reserved=0) == (3, 0)
    assert slots_with(4, held=1).room(reserved=2) == (1, 0)
    assert slots_with(4, held=3).room(reserved=2) == (0, 0)


def test_only_very_short_jobs_are_claimed_ahead_and_only_so_many():
    assert slots_with(4, job_takes=0.002).room(0) == (4, 8)
    assert slots_with(4, held=10, job_takes=0.002).room(0) == (0, 2)
    assert slots_with(4, job_takes=1e-6).room(0) == (4, 1000)
    assert slots_with(4, job_takes=1e-6).room(reserved=1) == (3, 0)


def test_nothing_is_claimed_ahead_for_a_worker_that_would_start_it_at_once():
    slots = slots_with(4, job_takes=1e-6)
    slots.crew = slots.multiple
    assert slots.room(0) == (4, 0)


def test_claims_that_wait_too_long_go_back_and_no_more_are_claimed_ahead(monkeypatch):
    slots = slots_with(1, held=3, job_takes=1e-6)
    next(slots.crew.claims())
    monkeypatch.setattr(module, "_STALE_AFTER", 3600)
    assert slots.withdraw_if_stale() == []
    monkeypatch.setattr(module, "_STALE_AFTER", 0)
    assert len(slots.withdraw_if_stale()) == 2
    assert slots.room(0) == (0, 0)


def test_a_worker_that_was_sent_home_still_goes_when_the_claims_are_withdrawn():
    slots = slots_with(1, held=2)
    slots.crew.send_one_worker_home()
    assert len(slots.withdraw()) == 2
    assert slots.crew.has_waiting()
    assert list(slots.crew.claims()) == []


def test_claims_go_back_that_a_reload_has_left_with_the_old_crew():
    slots = slots_with(4, held=2)
    assert slots.withdraw_if_stale() == []
    slots.crew = slots.multiple
    assert len(slots.withdraw_if_stale()) == 2
