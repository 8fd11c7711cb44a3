"""Keeps the benchmark in working order. Nothing here is timed."""

from dataclasses import replace

from tests.bench import commits, coroutines, measures, pools, report, workflows
from tests.bench.results import Results
from tests.bench.systems import HUEY, QDAEMON
from tests.bench.trial import Trial
from tests.bench.web import measure as web


def test_trial_runs_the_whole_backlog():
    with Trial(QDAEMON) as trial:
        measures.backlog_rate(trial, 1500)
        assert trial.stop() is not None
        with trial.only_accepting():
            assert trial.counts()["succeeded"] == 1502


def test_other_code_takes_the_place_of_the_installed_qdaemon(tmp_path):
    (tmp_path / "qdaemon").mkdir()
    (tmp_path / "qdaemon/__init__.py").write_text("raise SystemExit(42)")
    with Trial(replace(QDAEMON, code=str(tmp_path))) as trial:
        trial.launch()
        assert trial.worker.wait() == 42


def test_workflows_come_out_right():
    assert workflows.rates(workflows.OURS, scale=0.002).keys() == {"steps", "children"}


def test_parked_workflows_stay_parked_and_then_go_on():
    measured = dict(workflows.parked_against_none(4, repeats=1, watch_for=0.01))
    assert [figures["peak_mb"] > 0 for figures in measured.values()] == [True, True]


def test_sleeps_take_as_many_seconds_as_they_have_rounds(monkeypatch):
    monkeypatch.setattr(coroutines, "SLEEPS", 2 * coroutines.AT_ONCE)
    assert coroutines.sleeps(coroutines.OURS, scale=0.002)["seconds"] >= 2


def test_every_search_and_screen_is_measured():
    assert "| Deploys |" in web.draw(web.run(["sqlite"], scale=0.005))


def test_a_part_that_is_measured_again_replaces_only_its_own_figures():
    results = Results(figures={"Huey": {"drain": [1, 2], "submit": [3]}})
    results.take_figures(Results(figures={"Huey": {"drain": [4]}, "RQ": {"drain": [5]}}))
    assert results.figures == {"Huey": {"drain": [4], "submit": [3]}, "RQ": {"drain": [5]}}


def test_commits_are_compared_pair_by_pair():
    def figures(rate):
        return dict.fromkeys(("drain", "stop_ms"), rate)

    rates = [(100, 90), (200, 240), (400, 440)]
    pairs = [{"earlier": figures(then), "later": figures(now)} for then, now in rates]
    assert commits.draw("Then", "Now", {"sqlite": pairs}).splitlines()[2:] == [
        "| No-op jobs a second | SQLite | 200 | 240 | 1.1 (0.9 to 1.2) | 1 of 3 |",
        "| Idle stop, ms | SQLite | 200 | 240 | 1.1 (0.9 to 1.2) | 2 of 3 |",
    ]


def test_a_peer_is_run_with_its_fastest_pool(monkeypatch):
    rates = {"-w 1": 30, "-w 2": 50, "-w 4": 20}
    monkeypatch.setattr(measures, "drain", lambda system: {"drain": rates[system.pool]})
    results, tuned = Results(), HUEY.tune("tuned", "", 1, rates)
    assert [each.pool for each in pools.at_their_best([HUEY, tuned], results)] == ["", "-w 2"]
    assert "| Huey, tuned | `-w 2`: 50 | `-w 1`: 30; `-w 4`: 20 |" in pools.draw(results)


def test_report_compares_medians_and_owns_up_to_a_miss(tmp_path):
    results = Results()
    for rate in (30_000, 24_000, 1):
        results.add("qdaemon", {"drain": rate})
    results.add("Huey", {"drain": 1000})
    results.add("Huey, tuned", {"drain": 1600})
    results.add("Huey, unsynced", {"drain": 9000})
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- targets -->\nold\n<!-- end -->\nAfter\n")
    report.put_in(page, report.tables(results))
    assert page.read_text().splitlines()[4:] == [
        "| No-op jobs a second, to Huey's | 24,000 | 1,600 | 15 | ≥ 15 | yes |",
        "| The same, to Huey's unsynced | 24,000 | 9,000 | 2.67 | ≥ 3 | **no** |",
        "<!-- end -->",
        "After",
    ]
