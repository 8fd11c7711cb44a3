"""The jobs that behave. This directory is copied to where the daemon imports from."""

import asyncio
import time

from ledger import begin

import qdaemon

BEAT = 0.05


def _beats(count):
    """Only a job's first run is long, so that it ends in the end."""
    return range(count if qdaemon.current_job().attempt == 1 else 0)


@qdaemon.task
def work(name, beats):
    """Takes no notice of a stop."""
    note = begin(name)
    for _ in _beats(beats):
        time.sleep(BEAT)
        note("beat")
    note("end")
    return name


@qdaemon.task
async def async_work(name, beats):
    note = begin(name)
    for _ in _beats(beats):
        await asyncio.sleep(BEAT)
        note("beat")
    note("end")
    return name


@qdaemon.task
def steps(name, count):
    job, note = qdaemon.current_job(), begin(name)
    for step in range(job.saved or 0, count):
        time.sleep(0.01)
        note(step)
        job.checkpoint(step + 1)
        note(f"saved:{step}:")
    note("end")


@qdaemon.task
async def async_steps(name, count):
    job, note = qdaemon.current_job(), begin(name)
    for step in range(job.saved or 0, count):
        await asyncio.sleep(0.01)
        note(step)
        await job.checkpoint(step + 1)
        note(f"saved:{step}:")
    note("end")


@qdaemon.task
def handler(job):
    begin(f"handler-{job}")("end")
