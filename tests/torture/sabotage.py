"""Ways to break a copy of the daemon, each with the check that must notice."""

import re
import textwrap
from typing import NamedTuple

_JOURNAL = "journal/__init__.py"  # Its methods are all that the engine asks of storage.


class Sabotage(NamedTuple):
    sign: str  # A pattern for the violation. A run that merely got stuck has not noticed.
    provoked_by: str  # A kind of torture, and then faults.
    file: str  # If it is a pattern, the last that matches.
    addition: str

    def apply(self, package):
        with open(max(package.glob(self.file)), "a") as source:
            source.write(textwrap.dedent(self.addition))

    def is_shown_by(self, violation):
        return re.search(f": {self.sign}", violation)


def _skip_sync_of(method):
    return f"""
        def call(self, work, call=Mailbox.call, **how):
            if {method!r} in getattr(getattr(work, "__code__", None), "co_names", ()):
                how["sync"] = False
            return call(self, work, **how)
        Mailbox.call = call
        """


_LOST = "kept: .* was acknowledged as"
_KILLS = "signals" + " kill" * 6
_TERMS = "signals" + " term" * 6
_LOAD = "signals" + " freeze" * 12

SABOTAGES = {
    # Stops and crashes
    "drop-held-jobs": Sabotage(
        _LOST,
        _KILLS,
        "journal/nodes.py",
        """
        def _recover(self, node, shared, recover=Membership._recover):
            self._db.run("DELETE FROM jobs WHERE node = ? AND state = 'running'", node.id)
            return recover(self, node, shared)
        Membership._recover = _recover
        """,
    ),
    "forget-outcomes-in-drain": Sabotage(
        "not_repeated",
        _TERMS,
        _JOURNAL,
        """
        from qdaemon.model.retry_policy import give_back
        def settle_runs(self, outcomes, settle=Journal.settle):
            if self.node.state == "stopping":
                outcomes = [give_back(outcome.claim) for outcome in outcomes]
            return settle(self, outcomes)
        Journal.settle = settle_runs
        """,
    ),
    "leave-children-running": Sabotage(
        "no_overlap", _KILLS + " kill" * 14, "system/children.py", "def start_guard(lock): pass"
    ),
    "ignore-rerun": Sabotage(
        "started_once",
        _KILLS + " kill" * 8,
        "model/retry_policy.py",
        """
        def decide(claim, *rest, decide=decide):
            claim.options = claim.options._replace(rerun=True)
            return decide(claim, *rest)
        """,
    ),
    "drop-checkpoints": Sabotage(
        "resumed", _TERMS, _JOURNAL, "Journal.checkpoint = lambda *arguments: True"
    ),
    "charge-interruptions": Sabotage(
        "counted_apart",
        _TERMS,
        "model/retry_policy.py",
        """
        def decide(claim, ending, *rest, decide=decide):
            outcome = decide(claim, ending, *rest)
            if ending.kind == "yielded":
                outcome.ending = Ending("failed")
            return outcome
        """,
    ),
    "overrun-deadline": Sabotage(
        "on_time",
        "signals",
        "daemon/stop.py",
        """
        from qdaemon.daemon import budget
        budget.BACKSTOP_MARGIN = 60
        def run(self, run=Stop.run):
            until = self._budget.deadline + 2 * self._budget.limits.flush_timeout
            self._loop.wait(lambda: False, until=lambda: until)
            return run(self)
        Stop.run = run
        """,
    ),
    "exit-badly": Sabotage(
        "exit_status",
        "signals",
        "daemon/leave.py",
        "def leave(status, *rest, leave=leave, **named): leave(74, *rest, **named)",
    ),
    "recover-late": Sabotage(
        "recovered",
        "signals kill",
        "journal/nodes.py",
        """
        def _recover(self, node, shared, recover=Membership._recover):
            return recover(self, node, shared) if self.id > node.id + 1 else None
        Membership._recover = _recover
        """,
    ),
    "skip-reports": Sabotage(
        "reported", "signals", "journal/nodes.py", "def store_report(*arguments): pass"
    ),
    "corrupt-an-index": Sabotage(
        "intact",
        "signals",
        "journal/migrations/sqlite/*.sql",
        """
        CREATE INDEX bent ON jobs (created_at);
        PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = replace(sql, 'created_at', 'owner') WHERE name = 'bent';
        """,
    ),
    # The disk
    "drop-sync": Sabotage(
        _LOST,
        "power cut_after_answer cut_after_answer",
        "journal/sqlite/__init__.py",
        """
        def transaction(self, *, sync, transaction=SQLite.transaction):
            return transaction(self, sync=False)
        SQLite.transaction = transaction
        SQLite.unsynced = lambda self: False
        """,
    ),
    "drop-sync-of-checkpoints": Sabotage(
        "resumed",
        "power" + " cut_after_checkpoint" * 3,
        "engine/mailbox.py",
        _skip_sync_of("checkpoint"),
    ),
    "drop-sync-of-steps": Sabotage(
        "replayed", "power" + " cut_after_step" * 3, "engine/mailbox.py", _skip_sync_of("step")
    ),
    "drop-sync-of-claims": Sabotage(
        "started_once",
        "power" + " cut_after_only_start" * 8,
        "journal/sqlite/__init__.py",
        "SQLite.unsynced = lambda self: False",
    ),
    "ignore-failed-commits": Sabotage(
        _LOST,
        "power flaky_disk flaky_disk flaky_disk",
        "journal/sqlite/__init__.py",
        """
        @contextmanager
        def transaction(self, *, sync, transaction=SQLite.transaction):
            is_committing = False
            try:
                with transaction(self, sync=sync):
                    yield
                    is_committing = True
            except JournalUnavailable:
                if not is_committing:
                    raise
        SQLite.transaction = transaction
        """,
    ),
    # Several hosts
    "skip-the-standby": Sabotage(
        _LOST,
        "postgres failover failover",
        "journal/postgres/link.py",
        """_ALWAYS_SYNC = 'SET synchronous_commit = local'""",
    ),
    "ignore-the-lease": Sabotage(
        "no_overlap",
        "postgres" + " freeze_host_for_long" * 8,
        "daemon/fence.py",
        "Fence._count_from = lambda *arguments: None",
    ),
    "leave-lost-hosts": Sabotage(
        "taken_over",
        "postgres lose_host",
        "journal/nodes.py",
        """
        def _recover(self, node, shared, recover=Membership._recover):
            return recover(self, node, shared) if node.host == self._db.host else None
        Membership._recover = _recover
        """,
    ),
    "miscount": Sabotage(
        "intact: the journal counts",
        "postgres",
        "journal/migrations/postgres/*.sql",
        "INSERT INTO tally_parts VALUES (DEFAULT, 'default', 0, 1, 0, 0);",
    ),
    # Options
    "ignore-concurrency": Sabotage(
        "limited", _LOAD, "model/options.py", "Options.limited = property(lambda self: False)"
    ),
    "keep-old-arguments": Sabotage(
        "debounced: .* the last submission",
        _LOAD,
        "journal/debounce.py",
        "def replace(*arguments): pass",
    ),
    "drop-handlers": Sabotage(
        "handled", "signals", "journal/failure_handlers.py", "def submit_for(*arguments): pass"
    ),
    # Workflows
    "forget-steps": Sabotage(
        "replayed",
        "signals",
        "runtime/workflow.py",
        """
        def recorded_step(self, name, recorded_step=Workflow.recorded_step):
            value = recorded_step(self, name)
            return None if self._run.claim.attempts == 1 else value
        Workflow.recorded_step = recorded_step
        """,
    ),
    "leave-parents-parked": Sabotage(
        "woken",
        _LOAD,
        "journal/parking.py",
        """
        def wake(db, jobs, wake=wake):
            others = f"SELECT id FROM jobs WHERE id {db.IN_LIST} AND waiting IS NOT 'children'"
            wake(db, db.column(others, jobs))
        """,
    ),
    "drop-early-events": Sabotage(
        "delivered",
        "signals",
        "journal/records.py",
        """
        def _add_event(self, job, name, value, add_event=Records._add_event):
            if self._db.value("SELECT 1 FROM records WHERE job = ? AND name = ?", job, name):
                add_event(self, job, name, value)
        Records._add_event = _add_event
        """,
    ),
    "spare-children": Sabotage(
        "passed_down: .* outlived",
        _LOAD + " freeze" * 12,
        "journal/relatives.py",
        "Relatives._cancel_children = lambda *arguments: None",
    ),
    "leave-children-cancelled": Sabotage(
        "passed_down: .* left cancelled",
        _LOAD + " freeze" * 24,
        "journal/relatives.py",
        "Relatives._queue_children_again = lambda *arguments: None",
    ),
    # Health, and one job among the rest
    "lose-workers": Sabotage(
        "healthy: .* worker",
        "signals lose_worker",
        "engine/worker.py",
        """
        import threading
        Worker._start_afresh = lambda *arguments: threading.Event().wait()
        """,
    ),
    "outlive-threads": Sabotage(
        "healthy: .* to exit without",
        "signals lose_thread",
        "system/threads.py",
        "def on_loss(handler): pass",
    ),
    "always-ready": Sabotage(
        "healthy: .* no job can start",
        "power failed_syncs",
        "api/status.py",
        "readyz = healthz",
    ),
    "blame-nobody": Sabotage(
        "contained: .* damaged job",
        "signals damage_job",
        "journal/faults.py",
        """
        def blame(self, error, blame=Faults.blame):
            raise error
        Faults.blame = blame
        """,
    ),
    "forgive-exits": Sabotage(
        "contained: .* should have met",
        "signals",
        "model/retry_policy.py",
        """
        def decide(claim, ending, *rest, decide=decide):
            is_exit = ending.problem and "SystemExit" in ending.problem.message
            return decide(claim, Ending("succeeded") if is_exit else ending, *rest)
        """,
    ),
    "take-long-turns": Sabotage(
        "in_steps",
        "signals avalanche",
        "journal/steps.py",
        "Allowance.__bool__ = lambda self: True",
    ),
}
