"""The count of the jobs that fail or expire while they wait."""

import pytest

from qdaemon.model.job import NewJob


def test_only_what_is_committed_counts_and_only_under_declared_names(site, node):
    schedules = (None, "nightly", "clients-own@0")
    node.submit_all([NewJob("t", "[[],{}]", {"expires": 5.0}, each) for each in schedules])
    site.now += 10
    with pytest.raises(ZeroDivisionError), node.writing() as journal:
        journal.advance()
        assert journal.db.unrun
        raise ZeroDivisionError
    assert not node.journal.unrun

    node.catch_up()
    assert node.journal.unrun == {("t", "", "expired"): 2, ("t", "nightly", "expired"): 1}
