"""What `qdaemon check` says of settings and a supervisor together."""

import json

import pytest
from click.testing import CliRunner

from qdaemon.cli import check
from tests.harness import ROOT

UNIT = (ROOT / "units/qdaemon.service").read_text() + "[Service]\n"
TEMPLATE = (ROOT / "units/qdaemon@.service").read_text()
PLACES = 'state_dir = "/var/lib/qdaemon"\nsocket = "/run/qdaemon/qdaemon.sock"\n'
SHORT = "shutdown.deadline = 5\n"
POSTGRES = 'database = "postgresql:///jobs"\n'
IN_HOME = 'commands.c.argv = ["/home/ann/backup.sh"]'
MOUNT = "volumeMounts: [{name: state, mountPath: /var/lib}]"


@pytest.fixture
def found(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "_leave", lambda status: None)
    monkeypatch.chdir(tmp_path)

    def found(settings, supervisor):
        (tmp_path / "given.toml").write_text(settings or "")
        (tmp_path / "supervisor").write_text(supervisor)
        config = [] if settings is None else ["--config", "given.toml"]
        result = CliRunner().invoke(check.check, ["--static", "--json", *config, "supervisor"])
        findings = json.loads(result.stdout)["findings"]
        return " ".join(f"{each['level']}:{each['code']}" for each in findings)

    return found


def workload(replicas, container="", pod="", spec=""):
    pod = f"{{containers: [{{name: jobs, {container}}}], {pod}}}"
    return f"kind: StatefulSet\nspec: {{replicas: {replicas}, template: {{spec: {pod}}}, {spec}}}"


def with_volume(replicas, source):
    return workload(replicas, MOUNT, f"volumes: [{{name: state, {source}: {{}}}}]")


def with_claims(replicas):
    return workload(replicas, MOUNT, spec="volumeClaimTemplates: [{metadata: {name: state}}]")


@pytest.mark.parametrize(
    ("settings", "drop_in", "codes"),
    [
        ('log.file = "/var/log/qdaemon/log"', "", ""),
        (IN_HOME, "", "error:sandbox"),
        (IN_HOME, "ProtectHome=read-only", ""),
        (IN_HOME, "ProtectHome=tmpfs\nBindReadOnlyPaths=/home/ann", ""),
        (IN_HOME, "BindReadOnlyPaths=/home/ann", "error:sandbox"),
        ('commands.c.argv = ["/homework/x", "/tmp/scratch", "host:/home/ann"]', "", ""),
        ('commands.c.argv = ["sh", "-c", "cd /root && make"]', "", "warning:sandbox"),
        ('commands.c = { argv = ["make"], cwd = "/var/tmp/build" }', "", "error:sandbox"),
        ('python_path = ["/home/ann/app"]', "", "error:sandbox"),
        ('python_path = ["."]', "", ""),
        ('notify.webhook_file = "/home/ann/url"', "", "error:sandbox"),
        ('notify = { smtp_user = "a", smtp_password_file = "/root/smtp" }', "", "error:sandbox"),
        ('notify.ca_file = "/home/ann/ca.pem"', "", "error:sandbox"),
        ('log.file = "/srv/log/jobs"', "ProtectSystem=no\nDynamicUser=yes", "error:sandbox"),
        ('python_path = ["/tmp/app"]', "PrivateTmp=no\nDynamicUser=yes", "error:sandbox"),
        ('log.file = "/srv/log/jobs"', "", "error:sandbox"),
        ('log.file = "/srv/log/jobs"', "ReadWritePaths=/opt -/srv/log/", ""),
        ('log.file = "/srv/log/jobs"', "ProtectSystem=full", ""),
    ],
)
def test_paths_must_be_usable_in_the_sandbox(found, settings, drop_in, codes):
    assert found(PLACES + settings, UNIT + drop_in) == codes


def test_a_template_has_directories_for_any_instance(found):
    assert found(PLACES.replace("/qdaemon", "/qdaemon@shop", 2), TEMPLATE) == ""
    assert found(PLACES, TEMPLATE) == "error:sandbox error:sandbox"


@pytest.mark.parametrize(
    ("settings", "supervisor", "codes"),
    [
        (PLACES, workload(3), "error:replicas error:no_volume"),
        ("", workload(3), "error:replicas error:no_volume"),
        (PLACES + POSTGRES, workload(3), ""),
        (PLACES, with_volume(1, "emptyDir"), "error:no_volume"),
        (PLACES, with_volume(1, "persistentVolumeClaim"), ""),
        ('state_dir = "/data"\n', with_volume(1, "persistentVolumeClaim"), "error:no_volume"),
        ('state_dir = "state"\n', with_volume(1, "persistentVolumeClaim"), ""),
        (PLACES + POSTGRES, with_volume(2, "persistentVolumeClaim"), "error:replicas"),
        (PLACES, with_claims(3), "warning:replicas"),
        (PLACES + POSTGRES, with_claims(3), ""),
        (PLACES, "services: {jobs: {}}", "warning:no_volume"),
        (PLACES, "services: {jobs: {scale: 3}}", "error:replicas warning:no_volume"),
        (PLACES, "services: {jobs: {volumes: ['${AT:-./a}:/var/lib/qdaemon/:z']}}", ""),
        (
            PLACES,
            "services: {jobs: {deploy: {replicas: 2}, volumes: [{source: a, target: /var}]}}",
            "error:replicas",
        ),
    ],
)
def test_the_journal_needs_a_volume_of_its_own(found, settings, supervisor, codes):
    assert found(settings + SHORT, supervisor) == codes


@pytest.mark.parametrize(
    ("entrypoint", "settings", "codes"),
    [
        ('["uv", "run"]', "", "error:window"),
        ('["uv", "run"]', SHORT, ""),
        ('["/entry.sh"]', "", "warning:wrapper"),
        ('["/entry.sh"]', SHORT, ""),
        ('["env", "A=1"]', "", ""),
    ],
)
def test_the_short_deadline_is_only_for_pid_1(found, entrypoint, settings, codes):
    assert found(settings, f'FROM a\nENTRYPOINT {entrypoint}\nCMD ["qdaemon", "run"]') == codes


def test_settings_that_were_not_checked_are_named(found, tmp_path, monkeypatch):
    monkeypatch.setattr(check, "_USUAL_SETTINGS", [f"{tmp_path}/*.toml"])
    assert found(None, UNIT) == "warning:not_checked"
    assert found("", UNIT) == ""
