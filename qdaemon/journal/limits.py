"""Concurrency and rate limits, without holding up the jobs behind them.

Jobs under one limit share a *gate*. They wait as "limit", but for the first in each queue, which
is ready. `admission.py` checks the limit when that one is claimed.

Invariant: a gate with waiting jobs has a job that is ready, running or waiting as "rate". So
whatever ends a gated job or its run, or has it wait for something else, must call `promote_next`.
"""

from collections.abc import Iterable

from qdaemon.journal.database import RULES, Database
from qdaemon.model.options import Options

_LONG_TURN = 1.0  # Seconds.


def gate_of(task: str, options: Options) -> str | None:
    if not options.limited:
        return None
    return f"task:{task}" if options.key is None else f"key:{options.key}"


def is_too_far_off(db: Database, next_start: float, gap: float) -> bool:
    """Whether a rate has been raised, or the clock set back, since `next_start` was worked out.

    Another host may have done that after this transaction began, and so from a later time.
    """
    return next_start > db.now + gap + (_LONG_TURN if db.lease else 0.0)


def unused(db: Database, gates: Iterable[str]) -> set[str]:
    """Those of `gates` that no unfinished job is under."""
    sql = f"SELECT name FROM given WHERE (SELECT id {at_gate('given.name')} LIMIT 1) IS NULL"
    return {gate for (gate,) in db.bulk(sql, "name text", [(gate,) for gate in gates])}


def promote_next(db: Database, gates: Iterable[str | None]) -> None:
    """Make each gate's first waiting job in each queue ready, unless one ahead of it already is."""
    places = [(gate, "") for gate in set(gates) if gate]
    if places:
        db.lock(RULES)
    while places:  # Once round for each queue that a gate has jobs in.
        firsts = db.bulk(_FIRST_WAITING, "gate text, after_queue text", places)
        if promoted := [job for job, _, _, is_behind in firsts if not is_behind]:
            sql = (
                f"UPDATE jobs SET waiting = NULL WHERE id {db.IN_LIST} AND waiting || '' = 'limit'"
            )
            db.run(sql, promoted)
        places = [(gate, queue) for _, gate, queue, _ in firsts]


def reconsider(db: Database, after: str) -> str | None:
    """Have one step of the shut gates tried again, since a deploy may have raised their limits.

    Start with "". Returns what to go on after, or None at the end.
    """
    if not after:
        promote_next(db, db.column("SELECT gate FROM jobs WHERE state = 'running'"))
    sql = "SELECT gate FROM rates WHERE gate > ? ORDER BY gate LIMIT ?"
    gates = db.column(sql, after, db.meter.rows)
    db.run(  # With `= 'rate'`, PostgreSQL might go through every job that waits for a time.
        f"""UPDATE jobs SET due_at = ?, clock = ?
            WHERE gate {db.IN_LIST} AND finished_at IS NULL
              AND waiting BETWEEN 'rate' AND 'rate'""",
        *(db.now, db.clock_shift, gates),
    )
    return gates[-1] if len(gates) == db.meter.rows else None


def at_gate(gate: str) -> str:
    return f"FROM jobs WHERE jobs.gate = {gate} AND finished_at IS NULL"


def _one_ahead(waiting: str) -> str:
    return f"""(SELECT id {at_gate("first.gate")} AND waiting {waiting} AND queue = first.queue
                  AND state || '' = 'queued' AND (priority, -id) > (first.priority, -first.id)
                LIMIT 1) IS NOT NULL"""


_FIRST_WAITING = f"""
    SELECT first.id, first.gate, first.queue, {_one_ahead("IS NULL")} OR {_one_ahead("= 'rate'")}
    FROM given CROSS JOIN jobs AS first
    WHERE first.id = (SELECT id {at_gate("given.gate")} AND waiting = 'limit'
                        AND queue > given.after_queue
                      ORDER BY queue, priority DESC, id LIMIT 1)"""
