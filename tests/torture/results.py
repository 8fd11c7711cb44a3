"""What a run found, in a form that can be added to that of others."""

import json
import resource
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.torture.kinds import kind_of

FILE = "result.json"
LATEST_EXIT = "latest-exit.txt"

_MOST_SHOWN = 20
_ROWS = {  # Where the summary has each of the table's counts.
    "Power cuts": ("effects", "power cuts"),
    "Writes and syncs that failed": ("effects", "calls that failed with EIO"),
    "Failovers": ("effects", "failovers"),
    "Daemons that were killed": ("daemons", "exited -9"),
    "Daemons that exited 0": ("daemons", "exited 0"),
    "Submissions acknowledged": ("submissions", "acknowledged"),
    "Runs": ("runs", "in all"),
    "Runs that ended and were repeated, as promise 4 allows": ("runs", "ended and repeated"),
}


@dataclass
class Result:
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # By line of the summary.
    latest: dict[str, list] = field(default_factory=dict)  # Seconds, and the part that had it.
    violations: list[str] = field(default_factory=list)
    rows: dict[str, dict[str, int]] = field(default_factory=dict)  # Of the table, by kind.

    def __add__(self, other):
        counts, rows = _add(self.counts, other.counts), _add(self.rows, other.rows)
        latest = dict(sorted([*self.latest.items(), *other.latest.items()]))  # The last wins.
        return Result(counts, latest, self.violations + other.violations, rows)

    def __str__(self):
        lines = [
            f"{line}: {', '.join(f'{count:,} {name}' for name, count in sorted(counts.items()))}"
            for line, counts in self.counts.items()
            if counts
        ]
        for which, (seconds, part) in self.latest.items():
            lines.append(
                f"{which}: last seen {seconds:.2f} s after its deadline; see {part}/{LATEST_EXIT}"
            )
        lines += [*self._table(), *self.violations[:_MOST_SHOWN]]
        return "\n".join([*lines, f"{len(self.violations)} violations"])

    def _table(self):
        """In Markdown, for docs/reliability.md."""
        if not (kinds := sorted(self.rows.get("Faults", ()), reverse=True)):
            return []
        rows = [["", *(f"`{kind}`" for kind in kinds), "In all"], ["---"] * (len(kinds) + 2)]
        for title, by_kind in self.rows.items():
            counts = [by_kind.get(kind, 0) for kind in kinds]
            rows.append([title, *(f"{count:,}" for count in [*counts, sum(counts)])])
        return ["", *(f"| {' | '.join(row)} |" for row in rows), ""]


def _add(first, second):
    sums = defaultdict(Counter)
    for line, counts in [*first.items(), *second.items()]:
        sums[line].update(counts)
    return sums


def read(directory):
    return Result(**json.loads((directory / FILE).read_text()))


def write(directory, part, run, evidence, violations, seconds):
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cpu = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    counts = {
        "the parts took": {"s": round(seconds), "CPU-seconds": round(cpu)},
        f"faults, {part.kind}": run.inflicted,
        "effects": run.faults.effects,
        **(_count(run, evidence) if evidence else {}),
    }
    latest = {
        which: [life.seen_at - life.deadline_at, part.name]
        for which, life in (_latest(evidence) if evidence else {}).items()
    }
    rows = {
        "Faults": run.inflicted.total(),
        **{title: counts.get(line, {}).get(name, 0) for title, (line, name) in _ROWS.items()},
        "Violations": len(violations),
    }
    named = [f"{part.name}: {each}" for each in violations]
    result = Result(counts, latest, named, {title: {part.kind: n} for title, n in rows.items()})
    (directory / FILE).write_text(json.dumps(vars(result), indent=1))


def latest_exits(evidence, hosts):
    """All that is known of them, with times that count from the deadline."""
    lines = []
    for which, life in _latest(evidence).items():
        events = [*life.history, (life.seen_at, "was last seen"), (life.ended_at, "had ended")]
        lines += [f"The {which}: {life}", ""]
        lines += [f"{at - life.deadline_at:+8.3f} s  {what}" for at, what in sorted(events)]
        lines += ["", *(json.dumps(each) for each in evidence.reports if each["pid"] == life.pid)]
        log = hosts[life.host].log.read_bytes()[life.log_from : life.log_to]
        lines += ["", log.decode(errors="replace")]
    return "\n".join(lines)


def _latest(evidence):
    """Of the stops that nobody ended with a KILL or an ABRT."""
    stops = [life for life in evidence.lives.values() if life.stopping]
    stops = [life for life in stops if life.status >= 0 or not (life.killed or life.aborted)]
    return {
        "latest exit 0" if life.status == 0 else "latest exit of another kind": life
        for life in sorted(stops, key=lambda life: life.seen_at - life.deadline_at)
    }


def _count(run, evidence):
    lives, runs, jobs = evidence.lives.values(), evidence.runs.values(), evidence.jobs
    bounces = [id for name, id in evidence.acknowledged.items() if kind_of(name) == "bounce"]
    passed_on = [
        what
        for life in lives
        for _, what in life.history
        if "from pid" in what and not what.endswith(f" {life.pid}")
    ]
    return {
        "daemons": Counter(f"exited {life.status}" for life in lives),
        "lingering daemons": Counter(what.partition(" from")[0] for what in passed_on),
        "leases": Counter("lapsed" for life in lives for _ in life.lapses),
        "reports": Counter(report["outcome"] for report in evidence.reports),
        "submissions": {
            "acknowledged": len(evidence.acknowledged),
            "by the shortcut": evidence.shortcuts,
            "over TCP": run.producers.over_tcp,
            "replaced by debounce": len(bounces) - len(set(bounces)),
        },
        "kinds": Counter(job.kind for job in jobs if not job.parent),
        "children": Counter(job.kind for job in jobs if job.parent),
        "parents": {"cancelled": len(run.sender.cancelled), "retried": len(run.sender.retried)},
        "events": Counter(_timing(evidence, *each) for each in evidence.sent),
        "jobs": Counter(job.state for job in jobs),
        "failures": Counter(job.error for job in jobs if job.state == "failed"),
        "runs": {
            "in all": sum(map(len, runs)),
            "left unfinished": sum(not run.ended_at for each in runs for run in each),
            "ended and repeated": sum(bool(run.ended_at) for each in runs for run in each[:-1]),
        },
    }


def _timing(evidence, name, event):
    came, wait = (evidence.records.get((name, event, kind)) for kind in ("event", "receive"))
    if evidence.sent[name, event].late:
        return "late"
    return "during the wait" if came and wait and wait.began_at < came.began_at else "early"
