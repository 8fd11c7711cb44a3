"""Jobs that leak, inside the unit's sandbox."""

SETTINGS = """
include = ["conf.d/*.toml"]

[queues.default]
isolation = "process"
workers = 6

[commands.leak]
argv = ["sh", "-c", "cd /srv/app; python3 -c 'import leaky; leaky.leak()' & wait"]
memory_limit = "100MB"
"""


def test_a_job_that_leaks_fails_as_memory_and_its_neighbours_finish(service):
    service.machine.write("/etc/qdaemon/conf.d/leaky.toml", 'modules = ["leaky"]')
    service.restart(SETTINGS)
    neighbours = [service.start_held_job("end"), service.start_held_command("end")]

    leaks = [service.submit("leak"), service.submit("leaky.leak")]

    said = service.machine.fail(f"qdaemon wait {leaks[0]} {leaks[1]}")
    assert "past its memory_limit of 100 MB" in said
    for job in map(service.job, leaks):
        assert (job["state"], job["error"]["code"], job["crashes"]) == ("failed", "memory", 0)
    service.open_gate("end")
    for id in neighbours:
        assert [run["outcome"] for run in service.ask(f"wait {id}")["history"]] == ["succeeded"]
    assert (service.show("ActiveState"), service.show("NRestarts")) == ("active", "0")
