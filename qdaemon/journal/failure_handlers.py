"""The option `on_failure`: stores a *handler* in the transaction in which a job fails for good.

A handler is stored as waiting for its task, so any node that has the task gives it its options.
Every such failure passes through here, so this is also where it is counted for a notice.
"""

import os

from qdaemon.journal import declarations, marks, unreported
from qdaemon.journal.database import Database
from qdaemon.model.encoding import dumps
from qdaemon.model.job import AD_HOC
from qdaemon.model.options import DEFAULT_QUEUE

_ENDS_THE_CHAIN = dumps({"on_failure": False})
_COLUMNS = """waiting text, queue text, priority bigint, created_at float8, due_at float8,
              options text, task text, owner bigint, payload text"""


def submit_for(db: Database, failed: list[int]) -> None:
    """The backlog has room, since each takes the place of a job that has just left it."""
    if not failed:
        return
    unreported.add(db, failed)
    declared, handlers = declarations.by_task(db, "on_failure"), {}
    for job, task, owner, options in db.all(
        f"""SELECT id, task, owner, CASE WHEN options LIKE ? THEN options END
            FROM jobs WHERE id {db.IN_LIST} ORDER BY id""",
        *('%"on_failure"%', failed),
    ):
        if (handler := declarations.of_job(options, "on_failure")) is None:
            # The settings' own is that of ad-hoc commands. No submitter may read or cancel these.
            handler, owner = declared.get(task, declared.get(AD_HOC)), os.geteuid()
        if handler:
            handlers[job] = (handler, owner, dumps([[], {"job": job}]))
    if not handlers:
        return
    alike = ("task", DEFAULT_QUEUE, 0, db.now, db.now, _ENDS_THE_CHAIN)
    ids = db.insert_numbered("jobs", _COLUMNS, [(*alike, *its) for its in handlers.values()])
    marks.add_stored(db, list(ids))
    # So that a failed job is not pruned before its handler has read it.
    db.insert("needs", "job bigint, parent bigint", list(zip(ids, handlers, strict=True)))
    db.has_jobs_to_adopt = True
