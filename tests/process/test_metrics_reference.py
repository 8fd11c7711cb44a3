"""docs/metrics.md has every metric of a real scrape, with its type, labels and their values."""

import re

from prometheus_client.parser import text_string_to_metric_families

from tests.harness import ROOT

NAMES = {"queue", "schedule", "task", "version", "release", "id"}


def test_the_reference_matches_a_scrape(daemon):
    daemon.configure('schedules.s = { cron = "@yearly", task = "jobs.echo" }').start().restart()
    daemon.submit("echo").result()
    page = (ROOT / "docs/metrics.md").read_text()
    rows = re.findall(r"^\| `(qdaemon_\w+)(?:\{(.*?)\})?` \| (\w+) \| (.*)", page, re.MULTILINE)
    documented = {name: (kind, set(re.findall(r"\w+", labels))) for name, labels, kind, _ in rows}
    words = {name: set(re.findall(r"`(\w+)`", meaning)) for name, _, _, meaning in rows}

    scraped = {}
    for family in text_string_to_metric_families(daemon.http("GET", "/metrics")[1]):
        if family.name.startswith("qdaemon_"):
            name = family.name + ("_total" if family.type == "counter" else "")
            labels = set(family.samples[0].labels) - {"le"}
            scraped[name] = (family.type, labels)
            fixed = labels - NAMES
            values = {sample.labels[label] for sample in family.samples for label in fixed}
            assert values <= words.get(name, set()), name
    assert documented == scraped
