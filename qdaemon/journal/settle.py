"""Records how runs ended. An outcome whose claim is stale changes nothing."""

from collections.abc import Sequence

from qdaemon.journal import (
    endings,
    failure_handlers,
    follow_ups,
    large_values,
    limits,
    marks,
    parking,
    steps,
)
from qdaemon.journal.claims import STILL_HELD
from qdaemon.journal.database import Database, Row
from qdaemon.journal.parking import ChildEnd
from qdaemon.model.encoding import dumps
from qdaemon.model.job import Outcome
from qdaemon.model.retry_policy import CANCELLED
from qdaemon.model.waiting import place

KEPT_ATTEMPTS = 100

_ANY_CANCEL = '{"code":"cancelled"%'
_HISTORY_NAMES = {"gave_up": "failed", "orphaned": "crashed"}


def one_step_of(db: Database, outcomes: Sequence[Outcome]) -> list[Outcome]:
    outcomes = outcomes[: db.meter.rows]
    db.meter.about([outcome.claim.id for outcome in outcomes])
    if not [each for each in outcomes if each.ending.result or each.ending.problem]:
        return list(outcomes)
    return steps.first(outcomes, _weigh, db.meter.rows)


def _weigh(outcome: Outcome) -> int:
    result, problem = outcome.ending.result, outcome.ending.problem
    if problem:  # It is written twice: to the job, and to its history.
        size = len(problem.message) + len(problem.traceback or "")
        return steps.weight(2 * size + len(outcome.output or ""))
    return steps.weight(len(result)) if result else 1


def settle(db: Database, node: int, outcomes: Sequence[Outcome]) -> bool:
    """True if that may have left chores to do."""
    db.meter.about([outcome.claim.id for outcome in outcomes])
    successes = [outcome for outcome in outcomes if outcome.state == "succeeded"]
    ended = _settle_successes(db, node, successes)
    if len(successes) < len(outcomes):
        ended += _settle_others(db, node, [each for each in outcomes if each.state != "succeeded"])
    limits.promote_next(db, [each.claim.gate for each in outcomes if each.claim.gate])
    return endings.note(db, ended) or len(successes) < len(outcomes)


def interrupted(db: Database, jobs: list[int]) -> list[tuple[int, str]]:
    return db.all(
        f"""SELECT id, task FROM jobs WHERE id {db.IN_LIST} AND (state = 'running' OR EXISTS (
                SELECT 1 FROM attempts
                WHERE job = jobs.id AND attempt = jobs.attempts AND outcome = 'interrupted'
            )) ORDER BY id""",
        jobs,
    )


def _settle_successes(db: Database, node: int, successes: list[Outcome]) -> list[int]:
    """Return the jobs, all of which may have ended."""
    rows, large, children = [], {}, {}
    for each in successes:
        claim, result = each.claim, each.ending.result
        if claim.spawn:
            children[claim.id, claim.number] = ChildEnd(claim.spawn, "succeeded", len(result or ""))
        if result and len(result) > large_values.MOST_IN_ROW:
            large[claim.id, claim.number], result = result, large_values.ELSEWHERE
        began = each.started_at
        rows.append((claim.id, claim.number, result, began, began + each.duration))
    recorded = db.bulk(
        f"""{db.UPDATE_MANY} jobs
            SET state = 'succeeded', attempts = attempts + 1, error = NULL,
                result = given.value, started_at = began, finished_at = ended
            FROM given WHERE {STILL_HELD} {"RETURNING id, claim" if large or children else ""}""",
        "job bigint, number bigint, value text, began float8, ended float8",
        rows,
        node,
    )
    marks.add_successes(db, jobs := [row[0] for row in rows])
    if recorded:
        large_values.store(db, "result", [(held[0], large.get(held)) for held in recorded])
        parking.count(db, (children[held] for held in recorded if held in children))
    if schedules := [each.claim.schedule for each in successes if each.claim.schedule]:
        db.run(f"UPDATE schedules SET last_success = ? WHERE name {db.IN_LIST}", db.now, schedules)
    return jobs


def _settle_others(db: Database, node: int, outcomes: list[Outcome]) -> list[int]:
    """Record runs that did not succeed. Return the jobs that have ended with them."""
    held = {
        (job, number): flags
        for job, number, *flags in db.all(
            f"""SELECT id, claim, cancel, parent IS NOT NULL AND error LIKE ? FROM jobs
                WHERE id {db.IN_LIST} AND node = ? AND state || '' = 'running'
                ORDER BY id {db.FOR_UPDATE}""",
            *(_ANY_CANCEL, [outcome.claim.id for outcome in outcomes], node),
        )
    }
    current = [each for each in outcomes if (each.claim.id, each.claim.number) in held]
    rows = [_row(db, each, *held[each.claim.id, each.claim.number]) for each in current]
    db.bulk(
        """UPDATE jobs SET
               state = given.state, waiting = given.waiting, finished_at = given.ended, cancel = 0,
               awaits = CASE WHEN parked = 1 THEN awaits END,
               due_at = coalesce(given.retry_at, due_at),
               clock = CASE WHEN given.retry_at IS NULL THEN clock ELSE ? END,
               started_at = CASE WHEN ran = 1 OR attempts > 0 THEN started_at END,
               expires_at = CASE WHEN cut_short = 0 THEN expires_at END,  -- A deploy expires none.
               error = coalesce(problem, error), cause = coalesce(given.cause, jobs.cause),
               attempts = attempts + ran,
               failures = failures + failed, interruptions = interruptions + interrupted,
               crashes = crashes + crashed, own_crashes = own_crashes + by_itself,
               parks = parks + parked
           FROM given WHERE id = given.job""",
        """job bigint, state text, waiting text, ended float8, retry_at float8, problem text,
           ran bigint, cut_short bigint, failed bigint, interrupted bigint, crashed bigint,
           by_itself bigint, parked bigint, cause text""",
        rows,
        db.clock_shift,
    )
    marks.add_errors(db, ((row[0], row[-1]) for row in rows))
    _add_to_history(db, [each for each in current if each.ending.kind != "returned"])
    parking.review(db, [each.claim.id for each in current if each.ending.kind == "parked"])
    ended = [
        (run.claim, row[1]) for run, row in zip(current, rows, strict=True) if row[1] != "queued"
    ]
    parking.count(db, (ChildEnd(claim.spawn, state) for claim, state in ended if claim.spawn))
    failure_handlers.submit_for(db, [claim.id for claim, state in ended if state == "failed"])
    follow_ups.add(db, "cancel children", jobs := [claim.id for claim, _ in ended])
    return jobs


def _row(db: Database, outcome: Outcome, cancel: bool, has_reason: bool) -> Row:
    claim, kind, problem = outcome.claim, outcome.ending.kind, outcome.ending.problem
    state, retry_in, waiting = outcome.state, outcome.retry_in, None
    if cancel and state == "queued":
        state, retry_in, problem = "cancelled", None, CANCELLED
    elif state == "cancelled" and not cancel and claim.options.rerun:
        state = "queued"  # Its parent was retried while this run was being stopped.
    if state == "queued":
        waiting = place(
            has_task=True,
            has_parents=False,
            due_in=retry_in or 0,
            is_limited=bool(claim.gate),
            has_failed=True,
        )
    # `actions.cancel` has stored why, which the run was never told.
    error = None if cancel and has_reason and state == "cancelled" else problem
    return (
        *(claim.id, state, waiting, None if state == "queued" else db.now),
        *(None if retry_in is None else db.now + retry_in, endings.problem_json(error)),
        int(kind != "returned"),
        int(kind in ("yielded", "interrupted", "orphaned", "parked")),
        int(kind in ("failed", "gave_up")),
        int(kind in ("yielded", "interrupted")),
        int(kind in ("crashed", "orphaned")),
        int(kind == "crashed"),
        int(kind == "parked" and state == "queued"),
        problem and endings.cause_of(problem),
    )


def _add_to_history(db: Database, runs: list[Outcome]) -> None:
    rows = [
        (
            *(run.claim.id, run.claim.attempts + 1),
            _HISTORY_NAMES.get(run.ending.kind, run.ending.kind),
            *(run.started_at, run.ended_at, endings.problem_json(run.ending.problem)),
            run.output and dumps(run.output),
        )
        for run in runs
    ]
    db.insert(
        "attempts",
        """job bigint, attempt bigint, outcome text, started_at float8, finished_at float8,
           error text, output text""",
        rows,
    )
    db.bulk(
        "DELETE FROM attempts WHERE (job, attempt) IN (SELECT job, attempt FROM given)",
        "job bigint, attempt bigint",
        [(job, attempt - KEPT_ATTEMPTS) for job, attempt, *_ in rows if attempt > KEPT_ATTEMPTS],
    )
