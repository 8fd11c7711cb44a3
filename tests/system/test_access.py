"""What users and jobs may do on an installed machine."""

import re


def test_a_member_of_the_group_may_submit_tasks_and_no_more(service):
    machine = service.machine
    machine.run("useradd --user-group --groups qdaemon alice")
    roots = service.submit("tasks.identity")

    own = service.submit("tasks.identity", user="alice")

    assert service.ask(f"wait {own}", "alice")["result"]["user"] == "qdaemon"
    assert "root" in machine.fail("qdaemon submit -- true", "alice")
    assert f"no job {roots}" in machine.fail(f"qdaemon show {roots}", "alice")
    service.wait_until_idle()
    assert service.status()["jobs"]["succeeded"] == 2
    machine.fail("qdaemon stop", "alice")
    journal_files = machine.run("find /var/lib/qdaemon -type f").splitlines()
    assert journal_files
    for file in journal_files:
        assert "Permission denied" in machine.fail(f"cat {file}", "alice")


def test_anyone_else_is_told_which_group_to_join(service):
    service.machine.run("useradd --user-group bob")

    assert "join the group qdaemon" in service.machine.fail("qdaemon jobs", "bob")


def test_jobs_write_outside_the_sandbox_only_where_a_drop_in_allows(service):
    machine = service.machine
    machine.run("install --directory --owner=qdaemon /srv/backups")
    job = "qdaemon submit --wait -- nice touch /srv/backups/dump"

    machine.fail(job)
    assert "Read-only file system" in machine.run("qdaemon logs 1")

    service.override("ReadWritePaths=/srv/backups")
    service.systemctl("restart")
    machine.run(job)
    assert machine.exists("/srv/backups/dump")


def test_a_job_reads_a_credential_that_only_root_can_also_after_a_reload_and_an_upgrade(service):
    machine = service.machine
    machine.run("umask 077; echo swordfish > /etc/qdaemon/token")
    service.override("LoadCredential=token:/etc/qdaemon/token")

    machine.run("systemctl restart qdaemon; systemctl reload qdaemon; qdaemon upgrade")

    job = """qdaemon submit --wait -- sh -c 'cat "$CREDENTIALS_DIRECTORY/token"'"""
    assert machine.run(job) == "swordfish"


def test_a_backup_into_the_private_tmp_is_not_called_a_success(service):
    assert "private /tmp" in service.machine.fail("qdaemon backup /tmp/backup.db")
    assert "Copied" in service.machine.run("qdaemon backup /var/lib/qdaemon/backup.db")


def test_whoever_finds_the_service_stopped_is_told_to_start_it(service):
    told = service.machine.fail("systemctl stop qdaemon; qdaemon status")
    assert "systemctl start qdaemon" in told


def test_the_exposure_score_is_at_most_2(service):
    report = service.machine.run("systemd-analyze security qdaemon.service qdaemon@shop.service")

    plain, template = map(float, re.findall(r"Overall exposure level for \S+ ([\d.]+)", report))
    assert max(plain, template) <= 2.0
