"""systemctl stop, on the installed deb."""

import json

from tests.system.machine import finish, until


def ended_well(service):
    # systemctl stop also succeeds after a kill.
    return (service.show("Result"), service.show("ExecMainStatus")) == ("success", "0")


def seconds_since_stop_began(service):
    began = int(service.show("ActiveExitTimestampMonotonic")) / 1e6
    now = service.machine.run("python3 -c 'import time; print(time.monotonic())'")
    return float(now) - began


def test_stop_waits_for_a_running_command(service):
    id = service.start_held_command("end")

    stop = service.begin_stop()
    assert service.show("ActiveState") == "deactivating"
    assert stop.poll() is None
    service.open_gate("end")
    finish(stop)

    assert ended_well(service)
    service.systemctl("start")
    job = service.job(id)
    assert (job["state"], job["interruptions"], len(job["history"])) == ("succeeded", 0, 1)


def test_a_drain_outlasts_the_stop_timeout_and_the_watchdog(service):
    service.override("TimeoutStopSec=2s\nWatchdogSec=2s")
    service.restart()
    service.start_held_job("end")

    stop = service.begin_stop()
    until(lambda: seconds_since_stop_began(service) > 5)
    assert stop.poll() is None
    service.open_gate("end")
    finish(stop)

    assert ended_well(service)
    assert [note.name for note in service.ledger()] == ["end"]


def test_a_cut_off_is_a_successful_stop_and_the_job_runs_again(service):
    service.restart('[shutdown]\ndeadline = "1s"')
    id = service.start_held_command("end")

    service.systemctl("stop")

    assert ended_well(service)
    service.open_gate("end")
    service.systemctl("start")
    job = service.ask(f"wait {id}")
    assert (job["interruptions"], job["failures"]) == (1, 0)


def test_a_stop_starts_the_deadline_of_a_patient_one(service):
    service.restart('[shutdown]\ndeadline = "1s"')
    service.start_held_command("never")
    service.systemctl("kill --kill-whom=main --signal=QUIT")
    until(lambda: service.show("StatusText").startswith("draining"))

    service.systemctl("stop")

    assert ended_well(service)
    assert "cutting off 1 job" in service.log()


def test_a_clean_stop_leaves_systemd_nothing_to_kill(service):
    kills = service.log().count("Killing process")

    for _ in range(3):
        service.systemctl("restart")

    assert service.log().count("Killing process") == kills


def test_a_stop_stays_stopped(service):
    service.systemctl("stop")

    assert "no daemon answers" in service.machine.fail("qdaemon status")
    assert service.show("ActiveState") == "inactive"
    assert service.show("NFileDescriptorStore") == "0"

    service.systemctl("start")
    service.machine.run("qdaemon stop")

    assert until(lambda: service.show("ActiveState") == "inactive")
    assert service.show("NRestarts") == "0"


def test_journald_has_the_fields_of_a_job(service):
    service.restart('[log]\nlevel = "debug"')
    id = service.submit("tasks.note", "hello")
    service.ask(f"wait {id}")

    lines = until(lambda: service.log(f"QDAEMON_JOB_ID={id}", output="json")).splitlines()

    record = json.loads(lines[-1])
    assert record["QDAEMON_TASK"] == "tasks.note"
    assert record["QDAEMON_QUEUE"] == "default"
    assert record["SYSLOG_IDENTIFIER"] == "qdaemon"
    assert record["_SYSTEMD_UNIT"] == "qdaemon.service"
