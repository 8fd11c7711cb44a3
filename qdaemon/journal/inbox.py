"""Lets in the jobs that applications stored inside their own PostgreSQL transactions.

Nobody is left to refuse one to, so a job that would have been refused ends instead, saying why.
It keeps `waiting = 'unchecked'`, so that a retry brings it back here.
"""

from itertools import takewhile
from typing import Any, NamedTuple

from qdaemon.journal import (
    debounce,
    dependencies,
    endings,
    large_values,
    limits,
    marks,
    placement,
    steps,
    tags,
    unique_keys,
)
from qdaemon.journal.database import Database, Row
from qdaemon.journal.submit import clock_of, due_and_expiry
from qdaemon.model import encoding, values
from qdaemon.model.job import Problem
from qdaemon.model.options import Options, check_debounce, read_options
from qdaemon.model.values import Invalid

_LONGEST_OPTIONS = 65536
_OPTION_BYTES_PER_ROW = 64  # Long options are mostly `after`, and each id in that is an edge.
_PAYLOAD_SIZE = large_values.size_of("payload")


class _Arrival(NamedTuple):
    id: int
    task: str
    given: dict[str, Any]
    options: Options
    created_at: float
    owner: int


def let_in(db: Database, tasks: placement.Tasks) -> steps.Left:
    """Do one step. It passes no job by, since with `debounce` the last to come in has its way."""
    debounced = [task for task, its in tasks.items() if its.debounce]
    waiting = db.all(
        f"""SELECT id, coalesce(octet_length(options), 0),
                   CASE WHEN task {db.IN_LIST} OR options LIKE ? THEN {_PAYLOAD_SIZE} END
            FROM jobs WHERE waiting = 'inbox' ORDER BY id LIMIT ?""",
        *(debounced, '%"debounce"%', db.meter.rows),
    )
    if not waiting:
        return "nothing"
    db.meter.about(jobs := [job for job, *_ in steps.first(waiting, _weigh, db.meter.rows)])
    if not (step := _lock_in_order(db, jobs)):
        return "locked"
    arrivals, failed = [], {}
    for job, task, overrides, created_at, owner in step:
        try:  # A role that may submit need not have used our client.
            values.name(task)
            given = read_options(values.table(encoding.decode((overrides or "{}").encode())))
            options = tasks.get(task, Options())._replace(**given)
            check_debounce(options.debounce, options.unique)
        except Invalid as error:
            failed[job] = Problem("invalid", str(error))
            continue
        arrivals.append(_Arrival(job, task, given, options, created_at, owner))
    _admit(db, tasks, arrivals)
    if failed:  # Their names go into an index, which has room for only so much.
        db.run(f"UPDATE jobs SET task = left(task, 255) WHERE id {db.IN_LIST}", [*failed])
    endings.end(db, "failed", failed)
    return "more" if len(step) < len(waiting) or len(waiting) == db.meter.rows else "nothing"


def _lock_in_order(db: Database, jobs: list[int]) -> list[Row]:
    """The first of these, up to one that another host has locked or let in."""
    rows = db.all(
        f"""SELECT id, left(task, 1000), left(options, {_LONGEST_OPTIONS}), created_at, owner
            FROM jobs WHERE id {db.IN_LIST} AND waiting || '' = 'inbox' {db.SKIP_LOCKED}""",
        jobs,
    )
    ours = {row[0]: row for row in rows}
    return [ours[job] for job in takewhile(ours.__contains__, jobs)]


def _weigh(row: Row) -> int:
    """Only a debounced job's arguments are read."""
    _, options_size, payload_size = row
    return steps.weight(payload_size or 0) + int(options_size) // _OPTION_BYTES_PER_ROW


def _admit(db: Database, tasks: placement.Tasks, arrivals: list[_Arrival]) -> None:
    keys = unique_keys.Line(db, [(each.task, each.options) for each in arrivals])
    parents = dependencies.hold_parents(db, {id for each in arrivals for id in each.options.after})
    admitted, twins, successors, orphans = [], [], [], {}
    for arrival in arrivals:
        job, task, _, options, *_ = arrival
        twin, previous = keys.join(job, task, options)
        if twin:
            twins.append((twin, arrival))
        elif missing := [id for id in options.after if id not in parents or id >= job]:
            orphans[job] = Problem("unknown_dependency", f"after: there is no job {min(missing)}")
            keys.forget()
        elif previous and options.unique:
            successors.append((job, previous, options.unique))
            admitted.append(arrival._replace(options=options._replace(unique=None)))
        else:
            admitted.append(arrival)
        keys.keep()
    db.bulk(
        """UPDATE jobs SET waiting = 'task', queue = given.queue, priority = given.priority,
                           unique_key = given.unique_key, limit_key = given.limit_key,
                           gate = given.gate, due_at = given.due_at, expires_at = given.expires_at,
                           clock = given.clock, options = given.options
           FROM given WHERE id = given.job""",
        """job bigint, queue text, priority bigint, unique_key text, limit_key text, gate text,
           due_at float8, expires_at float8, clock float8, options text""",
        [_row(db, arrival) for arrival in admitted],
    )
    marks.add_stored(db, [each.id for each in admitted])
    tags.add(db, ((each.id, each.options.tags) for each in arrivals))
    edges = [(each.id, parent) for each in admitted for parent in sorted(set(each.options.after))]
    debounce.follow(db, successors)
    dependencies.link(db, edges, parents)
    first_in_line = {each.id for each in admitted if each.task in tasks}
    placement.place_again(db, sorted(first_in_line - {job for job, *_ in successors}))
    _pass_on_arguments(db, twins)
    duplicates = {
        its.id: Problem("duplicate", f"job {twin} has its unique key") for twin, its in twins
    }
    endings.end(db, "cancelled", duplicates)
    endings.end(db, "failed", orphans)


def _pass_on_arguments(db: Database, twins: list[tuple[int, _Arrival]]) -> None:
    if debounced := [its.id for _, its in twins if its.options.debounce]:
        sql = f"SELECT id, {large_values.whole('payload')} FROM jobs WHERE id {db.IN_LIST}"
        payloads: dict[int, str] = dict(db.all(sql, debounced))
        debounce.replace(
            db,
            [
                (twin, debounce.Replacement(its.owner, payloads[its.id], its.given, seconds))
                for twin, its in twins
                if (seconds := its.options.debounce)
            ],
        )


def _row(db: Database, arrival: _Arrival) -> Row:
    job, task, given, options, created_at, _ = arrival
    return (
        *(job, options.queue, options.priority, options.unique, options.key),
        *(limits.gate_of(task, options), *due_and_expiry(options, created_at)),
        *(clock_of(db, options), encoding.dumps(given) if given else None),
    )
