"""A short run of each kind, one that must fail, and the parts that they are added up from."""

import os
import re
import subprocess
import sys

import pytest

from qdaemon.system.signals import CUT_OFF
from tests.harness import ROOT
from tests.postgres import find_programs
from tests.torture.disk import Image
from tests.torture.kinds import WEIGHTS
from tests.torture.part import Part
from tests.torture.results import Result
from tests.torture.rigs import FULL
from tests.torture.supervisor import Life
from tests.torture.timing import LINGER

SHORT_RUNS = {
    "signals": "term_while_lingering lose_worker damage_job full_disk avalanche lose_thread",
    "power": "cut cut_after_answer cut_after_only_start cut_after_checkpoint cut_after_step"
    " failed_syncs failed_writes_and_cut",
    "postgres": "cut_off freeze_host kill_server lose_host failover",
}
_ALSO_COUNTED = ("over TCP", "by the shortcut", "handler")


@pytest.fixture
def torture(tmp_path):
    if os.geteuid():
        pytest.skip("needs root, to mount a disk")

    def run(*options):
        command = [sys.executable, "-m", "tests.torture", "--seed=1", "--out", tmp_path, *options]
        done = subprocess.run([*command, "--slack=3"], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("kind", SHORT_RUNS)
def test_every_promise_holds(torture, tmp_path, kind):
    if kind == "postgres" and not find_programs():
        pytest.skip("needs Debian's postgresql package")
    summary = torture("--kind", kind, "--only", SHORT_RUNS[kind])
    for name in [*SHORT_RUNS[kind].split(), *WEIGHTS.keys() - {"bounce"}, *_ALSO_COUNTED]:
        assert re.search(rf"[1-9]\d* {name}\b", summary), summary
    assert summary.endswith("\n0 violations\n")
    (latest_exit,) = tmp_path.glob("*/latest-exit.txt")
    assert re.search("got SIG.* had ended.* stopped: ", latest_exit.read_text(), re.DOTALL)
    assert summary.endswith(torture("--add-up"))


def test_a_daemon_that_does_not_sync_is_noticed(torture):
    assert "drop-sync: noticed by kept:" in torture("--sabotage", "drop-sync")


def test_a_sabotage_that_could_not_be_tried_says_so(torture, tmp_path, monkeypatch):
    (tmp_path / "unshare").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AssertionError, match=r"exit-badly: NOT NOTICED.*the test exited 1"):
        torture("--sabotage", "exit-badly")


def test_the_power_is_cut_only_to_the_image(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.ioctl", lambda *_: pytest.fail("it would have been shut down"))
    image = Image.__new__(Image)  # As if the mount had failed unseen.
    image.path, image._file = tmp_path, tmp_path / "ext4"
    with pytest.raises(RuntimeError, match="is not on"):
        image.cut_power()


def test_a_lingering_process_is_timed_from_the_signal_that_it_got():
    life = Life(pid=2, host="a")
    life.must_stop_within(LINGER, since=100)
    assert life.deadline_at == pytest.approx(101.2)
    life.got(CUT_OFF, 100.6, "pid 3")
    assert (life.cut_off_at, life.deadline_at) == pytest.approx((100.6, 100.8))


def test_results_add_up():
    first = Result({"jobs": {"failed": 1}}, {"latest exit 0": [0.3, "first"]}, ["kept: gone"])
    second = Result({"jobs": {"failed": 2, "succeeded": 5}}, {"latest exit 0": [0.1, "second"]})
    first.rows = {"Faults": {"power": 800}, "Power cuts": {"power": 560}}
    second.rows = {"Faults": {"signals": 3200}}
    assert str(first + second).splitlines() == [
        "jobs: 3 failed, 5 succeeded",
        "latest exit 0: last seen 0.30 s after its deadline; see first/latest-exit.txt",
        "",
        "|  | `signals` | `power` | In all |",
        "| --- | --- | --- | --- |",
        "| Faults | 3,200 | 800 | 4,000 |",
        "| Power cuts | 0 | 560 | 560 |",
        "",
        "kept: gone",
        "1 violations",
    ]


def test_a_full_run_cuts_the_power_at_least_500_times():
    for seed in range(20):
        faults = Part("power", 100, seed).deal()
        cuts = sum("cut" in fault for fault in faults) + faults.count("cut_in_start")
        assert cuts * FULL["power"] / 100 >= 500
