import json
import re
import signal
import subprocess
from string import Template

import pytest
import yaml

from tests.harness import ROOT, free_port, wait_for
from tests.system.conftest import require
from tests.system.prometheus import MONITORING, Prometheus, firing

DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
VARIABLES = {"instance": ".*", "queue": ".*", "__rate_interval": "1m", "__range": "1h"}


@pytest.fixture
def target():
    return f"127.0.0.1:{free_port()}"


@pytest.fixture
def prometheus(tmp_path, target):
    require("prometheus")
    with Prometheus(tmp_path, target) as server:
        yield server


@pytest.fixture
def seasoned(daemon, target):
    """A daemon with something to say in every metric."""
    daemon.configure(f"""
        metrics = {{ listen = "{target}", textfile = "qdaemon.prom" }}
        schedules.tick = {{ cron = "* * * * * *", task = "jobs.echo" }}
    """)
    daemon.start().restart()
    wait_for(lambda: daemon.status()["schedules"]["tick"]["last_success_at"])
    return daemon


def promtool(*args, text=None):
    require("promtool")
    done = subprocess.run(["promtool", *args], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_drain_is_scraped_while_it_lasts(daemon, target, prometheus):
    daemon.configure(f'metrics.listen = "{target}"\nshutdown.deadline = 600').start()
    daemon.submit("hold", "a", "first")
    daemon.submit("hold", "b", "second")
    daemon.wait_for_ledger("start a", "start b")
    daemon.send(signal.SIGTERM)

    prometheus.wait_for('qdaemon_state{state="draining"} == 1')
    prometheus.wait_for("qdaemon_drain_remaining_jobs == 2")
    daemon.open_gate("first")
    prometheus.wait_for("qdaemon_drain_remaining_jobs == 1")
    prometheus.wait_for("(qdaemon_drain_remaining_seconds > 0) < qdaemon_shutdown_deadline_seconds")
    daemon.open_gate("second")
    assert daemon.wait() == 0


def test_stops_that_fall_between_two_scrapes_are_reported_and_alerted(daemon, target, prometheus):
    daemon.configure(f'metrics.listen = "{target}"\nshutdown.deadline = 0.5').start()
    daemon.submit("hold", "stuck")
    daemon.submit("nap", "polite")
    daemon.wait_for_ledger("start stuck", "start polite")
    prometheus.wait_for('qdaemon_shutdowns_total{outcome="deadline"} == 0')
    assert not prometheus.query("ALERTS")

    with prometheus.between_two_scrapes():
        daemon.restart()
    prometheus.wait_for('qdaemon_shutdowns_total{outcome="deadline"} == 1')
    assert not prometheus.query('max_over_time(qdaemon_state{state="draining"}[1h]) == 1')
    prometheus.wait_for("qdaemon_last_shutdown_duration_seconds >= 0.5")
    prometheus.wait_for('qdaemon_last_shutdown_jobs{fate="interrupted"} == 1')
    prometheus.wait_for('qdaemon_last_shutdown_jobs{fate="yielded"} == 1')
    prometheus.wait_for(firing("QdaemonStopCutOff"))

    with prometheus.between_two_scrapes():
        daemon.kill()
        daemon.start()
    prometheus.wait_for(firing("QdaemonCrashed"))


def test_every_query_of_the_dashboard_finds_data(seasoned, prometheus):
    queries = [each["expr"] for panel in DASHBOARD["panels"] for each in panel.get("targets", [])]
    assert queries
    for query in queries:
        # A quantile of no observations is NaN, which this comparison drops.
        prometheus.wait_for(f"({Template(query).substitute(VARIABLES)}) >= 0")
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        (series, *_) = prometheus.wait_for(Template(selector).substitute(VARIABLES))
        assert label in series["metric"]


def test_the_dashboard_is_true_of_daemons_that_share_a_journal_and_of_others(tmp_path):
    # Each one's journal, its queued jobs, and when its nightly schedule last succeeded.
    daemons = {
        "a": ('kind="sqlite"', 1, 30),
        "b": ('kind="sqlite"', 20, 0),
        "c": ('kind="postgres", id="x"', 300, 40),
        "d": ('kind="postgres", id="x"', 300, 40),
        "e": ('kind="postgres", id="y"', 4000, 40),
    }
    series = [
        {
            "series": f'qdaemon_{name}{{job="qdaemon", instance="{host}", {labels}}}',
            "values": f"{n}x1",
        }
        for host, (journal, queued, last) in daemons.items()
        for name, labels, n in [
            ("journal_info", journal, 1),
            ("jobs", 'queue="default", state="queued"', queued),
            ("jobs_due", 'queue="default"', queued),
            ("schedule_last_success_timestamp_seconds", 'schedule="nightly"', last),
            ("schedule_last_success_timestamp_seconds", 'schedule="hourly"', last + 10),
        ]
    ]
    never = -1
    shown = {
        "Queued": {"{}": 4321},
        "Due now": {"{}": 4321},
        "Since each schedule last succeeded": {
            '{schedule="nightly"}': never,
            '{schedule="hourly"}': 50,
        },
    }
    assert_panels_show(shown, series, tmp_path)


def test_the_dashboards_failures_include_jobs_that_never_ran(tmp_path):
    series = [
        {"series": f'qdaemon_task_{name}_total{{job="qdaemon", {labels}}}', "values": f"0x3 {n}x60"}
        for name, labels, n in [
            ("runs", 'task="mail", outcome="failed"', 1),
            ("runs", 'task="mail", outcome="retried"', 4000),
            ("unrun_jobs", 'task="mail", reason="failed"', 2),
            ("unrun_jobs", 'task="mail", reason="expired"', 4),
            ("unrun_jobs", 'task="late", reason="expired"', 5),
        ]
    ]
    shown = {"Failures in this period": {'{task="mail"}': 7, '{task="late"}': 5}}
    assert_panels_show(shown, series, tmp_path, at="1h")


def assert_panels_show(shown, series, tmp_path, at="1m"):
    panels = {panel["title"]: panel for panel in DASHBOARD["panels"]}
    checks = [
        {
            "expr": Template(panels[title]["targets"][0]["expr"]).substitute(VARIABLES),
            "eval_time": at,
            "exp_samples": [{"labels": labels, "value": n} for labels, n in samples.items()],
        }
        for title, samples in shown.items()
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_promtool_finds_no_fault_in_a_scrape_or_the_textfile(seasoned):
    promtool("check", "metrics", text=seasoned.http("GET", "/metrics")[1])
    assert seasoned.stop() == 0
    promtool("check", "metrics", text=(seasoned.home / "qdaemon.prom").read_text())


def test_the_alerts_pass_their_tests_and_each_has_one():
    promtool("check", "config", MONITORING / "prometheus.yml")
    promtool("test", "rules", MONITORING / "alerts.test.yml")
    alerts = set(re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text()))
    for page in (MONITORING / "alerts.test.yml", ROOT / "docs/monitoring.md"):
        assert set(re.findall(r"\bQdaemon\w+", page.read_text())) == alerts


def test_the_alerts_use_only_metrics_that_exist(seasoned):
    served = {name.partition("{")[0] for name in seasoned.metrics()}
    assert set(re.findall(r"qdaemon_\w+", (MONITORING / "alerts.yml").read_text())) <= served
