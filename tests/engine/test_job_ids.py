"""No task learns of a job that a power cut could undo, since its id would then go to another."""

from contextlib import closing

import pytest

from qdaemon.engine.dispatcher import Dispatcher
from qdaemon.engine.workflows import Workflows
from qdaemon.journal import steps
from qdaemon.settings.schema import Queue
from tests.engine import rig
from tests.harness import wait_for
from tests.journal.node import Site
from tests.journal.parent import Parent


@pytest.fixture
def site(tmp_path):
    with closing(Site(tmp_path, None)) as site:
        yield site


def note_syncs(db, events):
    transaction = db.transaction

    def noting(*, sync):
        events.append("synced" if sync else "not synced")
        return transaction(sync=sync)

    db.transaction = noting


def test_job_that_another_process_stored_is_synced_before_it_starts(site, tmp_path):
    catalog = rig.catalog(tmp_path, default=Queue(workers=1))
    ours, theirs = site.join(**catalog.options), site.join(**catalog.options)
    dispatcher = Dispatcher(ours.journal, catalog, lambda: None)
    dispatcher.pool.open = True
    dispatcher.take_turn()
    events = []
    note_syncs(ours.journal.db, events)
    dispatcher.pool.hand_out = lambda claims: events.append("started")

    theirs.submit("noop")
    dispatcher.take_turn()
    dispatcher.pool.drain()
    wait_for(lambda: dispatcher.pool.drained)
    assert events[-2:] == ["synced", "started"]


def test_children_that_are_stored_in_parts_are_synced_before_their_parent_has_their_ids(
    site, tmp_path, monkeypatch
):
    monkeypatch.setattr(steps, "ROWS", 10)
    catalog = rig.catalog(tmp_path)
    node = site.join(**catalog.options)
    parent = Parent(node, task="noop")

    def transact(work, *, insist, sync):
        node.catch_up()
        with node.journal.transaction(sync=sync):
            return work(node.journal)

    question = ["spawn", "many", ['{"task": "noop"}'] * 25]
    assert len(Workflows(transact).answer(parent.claim, catalog, question)["answer"].ids) == 25
    assert not node.journal.db.has_unsynced_jobs()
