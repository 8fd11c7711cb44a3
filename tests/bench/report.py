"""The results as Markdown tables."""

import re

from tests.bench import pools
from tests.bench.markdown import number, table
from tests.bench.systems import ON_POSTGRES, ONE_HOST
from tests.bench.targets import TARGETS

_HEADINGS = {
    "drain": "No-op jobs a second",
    "submit": "Submissions a second",
    "latency_ms": "Submit to start, ms",
    "launch_ms": "Launch to first job, ms",
    "start_ms": "Start, ms",
    "scrape_ms": "Scrape, ms",
    "stop_ms": "Stop, ms",
    "wake_ups": "Idle wake-ups a second",
    "memory_mb": "Memory, MB",
    "descriptors": "Descriptors",
    "threads": "Threads",
    "journal_mb": "State directory, MB",
}


def tables(results):
    """By name. What was not measured is left out."""
    made = {
        "about": results.about,
        "targets": targets(results, TARGETS),
        "one-host": _figures(results, [system.name for system in ONE_HOST]),
        "pools": pools.draw(results),
        "postgres": _figures(results, [system.name for system in ON_POSTGRES]),
        "backlog": _figures(results, results.subjects("Backlog")),
        "soak": _figures(results, results.subjects("After")),
        "scenarios": _scenarios(results),
        **results.sections,
    }
    return {name: text for name, text in made.items() if text}


def put_in(page, tables):
    """Replace what stands between `<!-- name -->` and `<!-- end -->`."""

    def replace(found):
        text = tables.get(found[1])
        return f"<!-- {found[1]} -->\n{text}\n<!-- end -->" if text else found[0]

    page.write_text(re.sub(r"(?s)<!-- ([\w-]+) -->.*?<!-- end -->", replace, page.read_text()))


def targets(results, aimed_for):
    rows = []
    for target in aimed_for:
        ours, theirs = target.figures_in(results)
        if ours and theirs:
            aim = f"≥ {number(target.at_least)}" if target.at_least else f"≤ {target.at_most:.2g}"
            met = "yes" if target.is_met_by(ours / theirs) else "**no**"
            rows.append([target.what, *map(number, (ours, theirs, ours / theirs)), aim, met])
    return table(["", "qdaemon", "The other", "Ratio", "Target", "Met"], rows)


def _figures(results, subjects):
    names = [name for name in _HEADINGS if any(results.samples(each, name) for each in subjects)]
    rows = [[each, *(_cell(results, each, name) for name in names)] for each in subjects]
    return table(["", *map(_HEADINGS.get, names)], [row for row in rows if any(row[1:])])


def _cell(results, subject, name):
    if not results.samples(subject, name):
        return ""
    if name == "drain":
        return results.with_spread(subject, name)
    return number(results.median(subject, name))


def _scenarios(results):
    headings = next(iter(results.scenarios.values()), {})
    rows = [[system, *fates.values()] for system, fates in results.scenarios.items()]
    return table(["", *headings], rows)
