"""The workflow. `kinds.py` makes its plans.

In the ledger, its events are "did:STEP:TOKEN", "got:STEP-OR-EVENT:VALUE" and "wants:EVENT:JOB".
"""

import secrets
import time

from ledger import IN_DAEMON, begin

import qdaemon

if IN_DAEMON:
    from qdaemon.journal import steps

    steps.ROWS = 10  # So that a spawn of a few dozen children is stored in parts.


@qdaemon.task
def flow(name, plan):
    job, note = qdaemon.current_job(), begin(name)

    def work(step):
        time.sleep(0.01)
        note(f"did:{step}:{(token := secrets.token_hex(4))}")
        return token

    def step(step):
        note(f"got:{step}:{job.step(step, work, step)}")

    def receive(event, timeout=None):
        note(f"wants:{event}:{job.id}")
        try:
            value = job.receive(event, timeout)
        except TimeoutError:
            value = "nothing"
        note(f"got:{event}:{value}")

    note(f"wants:early:{job.id}")
    step("first")
    job.spawn("children", plan["children"])
    step("second")
    results = [result.strip() for result in job.join("children")]
    if results != [child["args"][0] for child in plan["children"]]:
        raise qdaemon.Fail(f"its children returned {results}")
    job.delay("rest", plan["rest"])
    receive("early")
    receive("timed", timeout=0.1)
    step("third")
    receive("awaited")
    step("last")
    note("end")
    return name.ljust(plan["result_bytes"])
