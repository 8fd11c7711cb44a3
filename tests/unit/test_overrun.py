"""When the job of a schedule that ticks every five minutes has taken too long."""

import pytest

from qdaemon.daemon.metrics.schedules import overrun
from qdaemon.settings.cron import Cron

TICK = 1_800_000_000


@pytest.mark.parametrize(
    ("age", "last_state", "last_took", "expected"),
    [
        (-60, None, 0, 0),
        (299, None, 0, 0),
        (400, None, 0, 100),
        (400, "succeeded", 10, 100),
        (2500, "succeeded", 2400, 0),
        (5000, "succeeded", 2400, 200),
        (400, "cancelled", 2400, 100),
    ],
)
def test_it_has_until_the_next_tick_or_twice_its_usual_time(age, last_state, last_took, expected):
    last = last_state and {"state": last_state, "due_at": 50, "finished_at": 50 + last_took}
    row = {"current_run": {"due_at": TICK}, "last_run": last}
    assert overrun(row, Cron("*/5 * * * *", "UTC"), TICK + age) == expected
