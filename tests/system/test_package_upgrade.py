"""apt install of a newer package, while the service works."""

import json
from itertools import pairwise

from qdaemon import __version__
from tests.system.machine import finish, until
from tests.system.packages import CHECKOUT, FIRST_RELEASE, NEXT_VERSION, git
from tests.system.service import SETTINGS, Producer, Service, apt_install, deploy_app

EDITS = r"""
s|^#modules = .*|modules = ["tasks"]|
s|^#python_path = .*|python_path = ["/srv/app"]|
s|^#deadline = .*|deadline = "2s"|
s|^#workers = .*|workers = 3|
"""


def test_an_upgrade_from_the_first_release_keeps_every_job_and_the_settings(
    machine, first_deb, deb
):
    service = Service(machine)
    apt_install(machine, first_deb)
    deploy_app(machine)
    machine.run(f"sed -i '{EDITS}' {SETTINGS}; systemctl restart qdaemon")
    edited = machine.run(f"cat {SETTINGS}")
    finished = service.ask("submit --wait tasks.identity")
    draining = service.start_held_job("draining", "tasks.hold_until_stop")
    cut_off = [service.start_held_job("long"), service.start_held_command("long")]
    queued = [f"queued-{number}" for number in range(50)]
    lines = (json.dumps({"task": "tasks.note", "args": [name]}) for name in queued)
    machine.write("/root/jobs.jsonl", "\n".join(lines))
    machine.run("qdaemon submit --file /root/jobs.jsonl")
    assert [service.status()["jobs"][state] for state in ("running", "queued")] == [3, 50]

    output = apt_install(machine, deb)  # Its input is closed, so a question would fail it.

    assert "Restarting qdaemon.service" in output and 'include = ["conf.d/*.toml"]' in output
    service.open_gate("long")
    service.wait_until_idle()
    status = service.status()
    assert (status["unit"], status["workers"]) == ("qdaemon.service", 3)
    assert status["jobs"]["succeeded"] == sum(status["jobs"].values()) == 54
    assert sorted(note.name for note in service.ledger()) == sorted(["draining", "long", *queued])
    assert service.job(finished["id"])["result"] == finished["result"]
    jobs = map(service.job, [draining, *cut_off])
    assert [(job["interruptions"], job["crashes"]) for job in jobs] == [(0, 0), (1, 0), (1, 0)]
    assert machine.run(f"cat {SETTINGS}") == edited

    # Settings that were never edited are replaced.
    machine.write(SETTINGS, git(CHECKOUT, "show", f"{FIRST_RELEASE}:packaging/qdaemon.toml") + "\n")
    machine.run("/var/lib/dpkg/info/qdaemon.postinst configure 0.1.0")
    machine.run(f"cmp {SETTINGS} /usr/share/qdaemon/qdaemon.toml")


def test_work_goes_on_through_an_upgrade_and_a_stop_drains_both_processes(service, next_deb):
    old_job = service.start_held_job("old")
    producer = Producer(service, "short", retry_for=0)

    apt_install(service.machine, next_deb)

    producer.wait_for_more()
    acknowledged = producer.finish()
    until(lambda: len(producer.notes()) >= len(acknowledged))
    notes = producer.notes()
    assert sorted(note.name for note in notes) == sorted(acknowledged)
    assert (notes[0].version, notes[-1].version) == (__version__, NEXT_VERSION)
    assert max(later.time - earlier.time for earlier, later in pairwise(notes)) < 0.5
    assert service.show("MainPID") == str(service.status()["pid"])

    new_job = service.start_held_job("new")
    stop = service.begin_stop()
    service.open_gate("new")
    until(lambda: service.job(new_job)["state"] == "succeeded")
    assert stop.poll() is None
    service.open_gate("old")
    finish(stop)

    assert (service.show("Result"), service.show("NRestarts")) == ("success", "0")
    long_jobs = [(note.name, note.version) for note in service.ledger()[len(notes) :]]
    assert long_jobs == [("new", NEXT_VERSION), ("old", __version__)]
    service.systemctl("start")
    assert [run["outcome"] for run in service.job(old_job)["history"]] == ["succeeded"]


def test_an_incompatible_migration_falls_back_to_a_restart(service, next_deb):
    migrations = "/usr/lib/python3/dist-packages/qdaemon/journal/migrations/sqlite"
    service.machine.write(f"{migrations}/9999_incompatible.sql", "CREATE TABLE novelty (id INT);")

    output = apt_install(service.machine, next_deb)

    assert "Restarting qdaemon.service" in output
    assert service.ask("submit --wait tasks.identity")["result"]["version"] == NEXT_VERSION


def test_broken_task_code_leaves_the_old_process_serving(service, next_deb):
    service.machine.write("/srv/app/tasks.py", "def broken(:")

    output = apt_install(service.machine, next_deb)

    assert "SyntaxError" in output
    assert "still runs the old version" in output
    assert service.ask("submit --wait tasks.identity")["result"]["version"] == __version__


def test_policy_rc_d_can_forbid_the_upgrade(service, next_deb):
    service.machine.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
    service.machine.run("chmod +x /usr/sbin/policy-rc.d")

    apt_install(service.machine, next_deb)

    assert service.status()["version"] == __version__
