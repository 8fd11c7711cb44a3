"""What this daemon can run, and whether a submitted job fits. Never changed once built."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from qdaemon.engine.task_spec import TaskSpec
from qdaemon.model.encoding import encode
from qdaemon.model.errors import Misconfigured, Refused
from qdaemon.model.job import AD_HOC, NewJob
from qdaemon.model.notice import NOTICE, NOTICE_OPTIONS, NOTICE_QUEUE
from qdaemon.model.options import DEFAULT_QUEUE, SCHEDULE_PREFIX, Options, check_debounce
from qdaemon.model.text import suggestion
from qdaemon.model.values import Invalid
from qdaemon.settings.schema import Queue, Schedule, Settings

if TYPE_CHECKING:
    from qdaemon.engine.release import Release
    from qdaemon.engine.runners.interpreter import Recipe

_NO_OPTIONS = Options()


@dataclass(frozen=True)
class Catalog:
    settings: Settings
    tasks: Mapping[str, TaskSpec]
    recipes: Mapping[str, Recipe]  # By queue: how to start an interpreter for its jobs.

    @classmethod
    def build(cls, settings: Settings, release: Release) -> Catalog:
        from qdaemon.engine.release import source_of  # It needs Linux; `qdaemon.testing` does not.

        recipes, described, queues_of = {}, {}, dict[str, list[str]]()
        for name, queue in settings.queues.items():
            if queue.isolation != "process" and release.unfit_for_threads:
                where = settings.files.at(f"queues.{name}")
                raise Misconfigured(f"{where}: {release.unfit_for_threads}")
            recipes[name], tasks = release.sources[source_of(queue, settings)]
            described.update(tasks)
            for task in tasks:
                queues_of.setdefault(task, []).append(name)

        specs = {
            name: TaskSpec.of_function(name, its, queues_of[name])
            for name, its in described.items()
        }
        for name, command in settings.commands.items():
            if name in specs:
                where = settings.files.at(f"commands.{name}")
                raise Misconfigured(f"{where}: a Python task has this name")
            options = Options(**command.options)
            specs[name] = TaskSpec(name, options, list(settings.queues), command=command)

        catalog = cls(settings, specs, recipes)
        try:
            schedules = catalog.schedules
        except Invalid as error:
            raise Misconfigured(f"the task {error}") from None
        catalog._check_handlers()
        for name, schedule in schedules.items():
            try:
                catalog.require(schedule.task)
                catalog.scheduled_job(name, schedule)
            except (Invalid, Refused) as error:
                where = f"the schedule of {name}"
                if name in settings.schedules:
                    where = settings.files.at(f"schedules.{name}")
                raise Misconfigured(f"{where}: {error}") from None
        return catalog

    @functools.cached_property
    def schedules(self) -> Mapping[str, Schedule]:
        """The declared ones. One in the settings takes the place of a task's of the same name."""
        in_code = {name: _schedule(spec) for name, spec in self.tasks.items() if spec.timing}
        return in_code | dict(self.settings.schedules)

    @property
    def options(self) -> dict[str, Options]:
        """Each task's own options, as the journal takes them."""
        ad_hoc = Options(on_failure=self.settings.on_failure)  # Other tasks fall back on this.
        own = {AD_HOC: ad_hoc, **({NOTICE: NOTICE_OPTIONS} if self.settings.sends_notices else {})}
        return own | {name: spec.options for name, spec in self.tasks.items()}

    @functools.cached_property
    def queues(self) -> Mapping[str, Queue]:
        """The declared ones, and that of notices if there are to be any."""
        if not self.settings.sends_notices:
            return self.settings.queues
        return {**self.settings.queues, NOTICE_QUEUE: Queue(workers=2)}

    def is_command(self, task: str) -> bool:
        return task == AD_HOC or task in self.settings.commands

    def require(self, task: str) -> None:
        if task not in self.tasks:
            hint = suggestion(task, self.tasks)
            raise Refused("unknown_task", f"the daemon has no task {task!r}{hint}")

    def new_job(
        self,
        task: str,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        overrides: Mapping[str, Any],
        *,
        scheduled: bool = False,
    ) -> NewJob:
        """Raises Invalid or Refused. A task that we do not have gets the benefit of the doubt.

        A schedule's job is never debounced, so it needs no unique key.
        """
        spec = self.tasks.get(task)
        queue = overrides.get("queue", spec.options.queue if spec else DEFAULT_QUEUE)
        if queue not in self.settings.queues:
            hint = suggestion(queue, self.settings.queues)
            raise Refused("unknown_queue", f"no queue {queue!r} is declared in the settings{hint}")
        if spec and queue not in spec.queues:
            raise Invalid(f"{queue} does not import {task}; {', '.join(spec.queues)} does", "queue")
        try:
            payload = encode([args, kwargs])
        except Invalid:
            raise
        except ValueError as error:  # 1e999 parses, as infinity.
            raise Invalid(str(error), "args") from None
        if spec:
            spec.check_call(args, kwargs, len(payload))
        own = spec.options if spec else _NO_OPTIONS
        if (debounce := overrides.get("debounce", own.debounce)) and not scheduled:
            check_debounce(debounce, overrides.get("unique", own.unique))
        if overrides or own.redact:
            overrides = self._checked(task, spec, overrides)
        return NewJob(task, payload, overrides)

    def scheduled_job(self, name: str, schedule: Schedule) -> NewJob:
        job = self.new_job(
            schedule.task, schedule.args, schedule.kwargs, schedule.options, scheduled=True
        )
        return as_run_of(name, job, overlap=schedule.overlap)

    def _checked(
        self, task: str, spec: TaskSpec | None, overrides: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """A submission's options, as they are to be stored."""
        if spec or task == AD_HOC:  # Otherwise the release that has the task may have this too.
            self._check_handler(overrides.get("on_failure"))
        if task == AD_HOC and "redact" in overrides:
            raise Invalid("an ad-hoc command has no parameters to name", "redact")
        if spec and "typed" in overrides:
            spec.check_typed(overrides["typed"])
        if spec and (spec.options.redact or "redact" in overrides):
            # They go with the job, so that no later release can show what it was submitted with.
            return {**overrides, "redact": spec.hidden(overrides.get("redact", ()))}
        return overrides

    def _check_handlers(self) -> None:
        for task, options in self.options.items():
            try:
                self._check_handler(options.on_failure)
            except Invalid as error:
                where = f"the task {task}"
                if task == AD_HOC:
                    where = str(self.settings.files.of("on_failure"))
                elif task in self.settings.commands:
                    where = self.settings.files.at(f"commands.{task}")
                raise Misconfigured(f"{where}: {error}") from None

    def _check_handler(self, handler: str | bool | None) -> None:
        if not isinstance(handler, str):
            return
        try:
            self.require(handler)
            self.tasks[handler].check_call([], {"job": 1})
        except Refused as error:
            raise Invalid(str(error), "on_failure") from None
        except Invalid as error:
            problem = f"{handler} must take the failed job's id as job, and need nothing else"
            raise Invalid(f"{problem}: {error}", "on_failure") from None


def as_run_of(schedule: str, job: NewJob, *, overlap: bool) -> NewJob:
    apart = {} if overlap else {"unique": SCHEDULE_PREFIX + schedule}
    return job._replace(overrides={**job.overrides, **apart}, schedule=schedule)


def _schedule(spec: TaskSpec) -> Schedule:
    from qdaemon.settings.cron import Cron  # croniter is slow to import.

    assert spec.timing
    try:
        return Schedule(Cron(*spec.timing), spec.name)
    except Invalid as error:
        raise Invalid(str(error), spec.name) from None
