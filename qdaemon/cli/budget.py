"""The time that a stop may take, held against the time that its supervisor allows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from qdaemon.cli.supervisors.model import Finding, Supervisor
from qdaemon.daemon import budget as daemon
from qdaemon.model.text import span
from qdaemon.settings.schema import Shutdown

_ADVISED_MARGIN = 1.0


class Step(NamedTuple):
    at: float  # Seconds from the request to stop.
    step: str
    event: str
    set_by: str


@dataclass(frozen=True)
class Budget:
    shutdown: Shutdown
    supervisor: Supervisor | None
    unless_pid_1: Shutdown | None = None  # What holds if the daemon turns out not to be PID 1.

    @property
    def signal_at(self) -> float:
        return self.supervisor.pre_stop if self.supervisor else 0.0

    @property
    def needed(self) -> float:
        return self.signal_at + self.shutdown.deadline + self.shutdown.flush_timeout

    @property
    def window(self) -> float:
        """Infinite where the daemon can ask for the time that it needs."""
        if self.supervisor is None or self.supervisor.extendable:
            return math.inf
        return self.supervisor.window

    def steps(self) -> list[Step]:
        shutdown, supervisor, start = self.shutdown, self.supervisor, self.signal_at
        stop = daemon.Budget(shutdown, cause="check", began=start)
        steps = [Step(0, "pre_stop", "The preStop hook sleeps", "preStop")] if start else []
        steps.append(Step(start, "drain", "SIGTERM: no more jobs start", ""))
        if shutdown.unready_delay:
            at = start + shutdown.unready_delay
            steps.append(Step(at, "unready", "The earliest exit", "unready_delay"))
        steps += [
            Step(stop.cut_off, "cut_off", "Jobs' processes get SIGTERM", "kill_grace"),
            Step(stop.deadline, "deadline", "Unfinished jobs are queued again", "deadline"),
            Step(self.needed, "flush", "The journal is flushed by now", "flush_timeout"),
            Step(stop.backstop, "backstop", "The backstop ends a stuck daemon", ""),
        ]
        if supervisor and math.isfinite(supervisor.window):
            event = "SIGKILL, only if frozen" if supervisor.extendable else "SIGKILL"
            setting = supervisor.setting.format("").strip(" =").partition(":")[0]
            steps.append(Step(supervisor.window, "kill", event, setting))
        return sorted(steps, key=lambda step: step.at)

    def findings(self) -> list[Finding]:
        where = self.supervisor.name if self.supervisor else "shutdown"
        found = [*self.supervisor.findings] if self.supervisor else []
        delay, deadline = self.shutdown.unready_delay, self.shutdown.deadline
        if delay and delay >= deadline:
            problem = f"unready_delay ({span(delay)}) is not below deadline ({span(deadline)})"
            fix = "lower shutdown.unready_delay, or raise shutdown.deadline"
            found.append(Finding("error", "unready_delay", where, problem, fix))
        if self.supervisor and self.needed + daemon.BACKSTOP_MARGIN >= self.window:
            found.append(self._overrun(self.supervisor))
        elif self.supervisor and self.supervisor.wrapper:
            found += self._if_the_wrapper_stays(self.supervisor)
        return found

    def _if_the_wrapper_stays(self, supervisor: Supervisor) -> list[Finding]:
        other = self.unless_pid_1
        if other is None or Budget(other, supervisor).needed < self.window:
            return []
        problem = (
            f"unless {supervisor.wrapper} ends with an exec, the daemon is not PID 1, and its "
            f"deadline of {span(other.deadline)} does not fit"
        )
        fix = f'set shutdown.deadline = "{span(self.shutdown.deadline)}", which holds either way'
        return [Finding("warning", "wrapper", supervisor.name, problem, fix)]

    def _overrun(self, supervisor: Supervisor) -> Finding:
        fix = f"set {supervisor.setting.format(math.ceil(self.needed + _ADVISED_MARGIN))}"
        shorter = math.floor(self.shutdown.deadline + self.window - self.needed - _ADVISED_MARGIN)
        if shorter > self.shutdown.unready_delay:
            fix += f', or shutdown.deadline = "{shorter}s"'
        if self.needed < self.window:
            problem = f"SIGKILL comes at {span(self.window)}, no later than the daemon's backstop"
            return Finding("warning", "no_margin", supervisor.name, problem, fix)
        terms = f"{'preStop + ' if self.signal_at else ''}deadline + flush_timeout"
        problem = f"{terms} is {span(self.needed)}, but SIGKILL comes at {span(self.window)}"
        return Finding("error", "window", supervisor.name, problem, fix)
