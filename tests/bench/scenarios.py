"""What becomes of running jobs when a system is stopped or killed, and then started again."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tests.bench.trial import Trial
from tests.harness import wait_for

EXIT_WITHIN = 30
BACK_WITHIN = 120
_APART = 3  # They mostly wait, so they overlap; but their launches must not.


def run_all(systems):
    with ThreadPoolExecutor(len(systems) * len(SCENARIOS)) as threads:
        running = {system.name: {} for system in systems}
        for name, scenario in SCENARIOS.items():
            for system in systems:
                running[system.name][name] = threads.submit(_run, scenario, system)
                time.sleep(_APART)
    return {
        system: {name: each.result() for name, each in its.items()}
        for system, its in running.items()
    }


def _run(scenario, system):
    env = (*system.env, ("BENCH_CRASHES", "1"))
    with Trial(replace(system, pool=system.pool_of_four, env=env)) as trial:
        trial.launch()
        return scenario(trial)


def term_with_jobs_running(trial):
    jobs = _start_jobs(trial, 4, seconds=3)
    stop = _stop(trial)
    if all(trial.marks(f"end-{job}") for job in jobs):
        return f"{stop}; all finished"
    return f"{stop}; {_after_restart(trial, jobs)}"


def term_with_a_hung_job(trial):
    jobs = _start_jobs(trial, 1, seconds=3600)
    return f"{_stop(trial)}; {_after_restart(trial, jobs)}"


def kill_with_jobs_running(trial):
    jobs = _start_jobs(trial, 4, seconds=3600)
    trial.kill()
    return _after_restart(trial, jobs)


def _start_jobs(trial, count, seconds):
    trial.produce("submit", "mark", "up")
    trial.wait_for_mark("up")
    time.sleep(1)  # For the last of its workers, which no system announces alike.
    for job in range(count):
        trial.produce("submit", "hold", job, seconds)
    for job in range(count):
        trial.wait_for_mark(f"start-{job}")
    return range(count)


def _stop(trial):
    took = trial.stop(EXIT_WITHIN)
    return f"killed after {EXIT_WITHIN} s" if took is None else f"exits in {took:.1f} s"


def _after_restart(trial, jobs):
    def second_starts():
        return [at for job in jobs for at in trial.marks(f"start-{job}")[1:2]]

    launched_at = trial.launch()
    give_up_at = launched_at + BACK_WITHIN
    wait_for(
        lambda: len(second_starts()) == len(jobs) or time.monotonic() > give_up_at,
        timeout=2 * BACK_WITHIN,
        pause=0.5,
    )
    if missing := len(jobs) - len(second_starts()):
        return f"{missing} not back in {BACK_WITHIN} s"
    return f"back in {max(second_starts()) - launched_at:.1f} s"


SCENARIOS = {
    "TERM, in four 3 s jobs": term_with_jobs_running,
    "TERM, in a hung job": term_with_a_hung_job,
    "KILL, in four jobs": kill_with_jobs_running,
}
