import math
import re
import subprocess
from pathlib import Path

import pytest

from qdaemon.cli import supervisors
from qdaemon.cli.supervisors import command_line, systemd
from qdaemon.model.errors import Misconfigured

UNITS = Path(__file__).parents[2] / "units"
UNIT = "[Service]\nKillMode=mixed\nOOMPolicy=continue\n"


@pytest.fixture
def read(tmp_path):
    def read(*texts, name=None):
        paths = [tmp_path / f"file{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        (supervisor,) = supervisors.read([str(path) for path in paths], name)
        return supervisor

    return read


def codes(supervisor):
    return " ".join(f"{finding.level}:{finding.code}" for finding in supervisor.findings)


def service(keys=""):
    return f"services:\n  db: {{image: postgres}}\n  jobs: {{image: qdaemon, {keys}}}\n"


def pod(container="", spec=""):
    return f"kind: Pod\nspec: {{containers: [{{name: jobs, {container}}}], {spec}}}\n"


@pytest.mark.parametrize(
    ("lines", "window"),
    [
        ("", 90),
        ("TimeoutStopSec=45", 45),
        ("  TimeoutStopSec = 5min \\\n# a note\n 20s", 320),
        ("TimeoutStopSec=5\nTimeoutSec=20", 20),
        ("TimeoutStopSec=5\nTimeoutStopSec=", 90),
        ("TimeoutStopSec=0", math.inf),
        ("TimeoutStopSec=1min 30", 90),
        ("TimeoutStopSec=5\nTimeoutStopSec=5mins", 5),
        ("TimeoutStopSec=infinity", math.inf),
        (";TimeoutStopSec=5\n[Install]\nTimeoutStopSec=6", 90),
    ],
)
def test_a_units_window(read, lines, window):
    assert read(UNIT + lines).window == window


@pytest.mark.parametrize(
    ("lines", "extendable"),
    [
        ("Type=simple", False),
        ("WatchdogSec=0", False),
        ("Type=notify", True),
        ("WatchdogSec=30", True),
        ("NotifyAccess=all", True),
        ("WatchdogSec=30\nExecStart=uv run qdaemon run", False),
    ],
)
def test_only_a_unit_that_listens_can_be_asked_for_time(read, lines, extendable):
    assert read(UNIT + lines).extendable is extendable


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        ("KillSignal=SIGINT", ""),
        ("KillMode=", "error:kill_mode"),
        ("KillMode=control-group", "error:kill_mode"),
        ("KillMode=mixed # systemd has no such comments", "error:ignored"),
        ("TimeoutStopSec=5mins", "error:ignored"),
        ("TimeoutStopSec=30S", "error:ignored"),
        ("Type=Notify", "error:ignored"),
        ('ExecStart=/bin/sh -c "cd /srv && qdaemon run"', "error:shell_form"),
        ("ExecStart=-@/bin/sh jobs -c 'qdaemon run'", "error:shell_form"),
        ('ExecStart=/bin/sh -c "cd /srv && exec qdaemon run"', ""),
        ('ExecStart=/bin/bash -c "cd /srv && qdaemon run"', ""),
        ("Type=notify\nExecStart=/usr/bin/uv run qdaemon run", "error:not_main"),
        ("Type=notify\nNotifyAccess=all\nExecStart=/usr/bin/uv run qdaemon run", ""),
        ('ExecStart=sudo -u qdaemon sh -c "cd /srv && qdaemon run"', "error:shell_form"),
        ("ExecStart=/usr/bin/flock -n /run/lock/jobs qdaemon run", "error:no_drain"),
        ("ExecStart=/usr/bin/flock --no-fork /run/lock/jobs qdaemon run", ""),
        ("ExecStart=/usr/bin/flock -nF /run/lock/jobs qdaemon run", ""),
        ("ExecStart=/sbin/runuser -u qdaemon -- qdaemon run", "error:no_drain"),
        ("Type=forking\nExecStart=/usr/bin/qdaemon run", "error:never_started"),
        ("Type=oneshot\nExecStart=/usr/bin/qdaemon run", "error:never_started"),
        ("Type=forking\nExecStart=/etc/init.d/jobs start", ""),
        ("ExecStop=/bin/kill $MAINPID", "error:second_signal"),
        ("ExecStop=/bin/kill -s INT $MAINPID", "error:second_signal"),
        ("ExecStop=/usr/bin/pkill -f qdaemon", "error:second_signal"),
        ("ExecStop=/bin/kill -9 $MAINPID", "error:stop_signal"),
        ("ExecStop=/bin/kill $MAINPID\nExecStop=", ""),
        ("ExecStop=/bin/kill $MAINPID\nExecStop=tail --pid $MAINPID -f /dev/null", ""),
        ("ExecStop=sh -c 'kill $MAINPID; while kill -0 $MAINPID; do sleep 1; done'", ""),
        ("ExecStop=/usr/bin/qdaemon stop", ""),
        ("KillMode=none", "error:kill_mode"),
        ("KillMode=process", "warning:kill_mode"),
        ("KillSignal=SIGKILL", "error:stop_signal"),
        ("RestartKillSignal=SIGQUIT", "warning:patient_stop"),
        ("OOMPolicy=stop", "warning:oom_policy"),
    ],
)
def test_how_a_unit_kills(read, lines, found):
    assert codes(read(UNIT + lines)) == found


def test_drop_ins_apply_by_name_and_hide_those_further_down(tmp_path, monkeypatch):
    files = {
        "lib/qdaemon@.service.d/10.conf": "KillMode=none",
        "etc/qdaemon@shop.service.d/10.conf": "TimeoutStopSec=10",
        "lib/qdaemon@.service.d/20.conf": "TimeoutStopSec=20",
        "etc/qdaemon@other.service.d/30.conf": "TimeoutStopSec=1",
    }
    for name, line in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"[Service]\n{line}")
    monkeypatch.setenv("SYSTEMD_UNIT_PATH", f"{tmp_path}/etc:{tmp_path}/lib:{UNITS}")
    unit = systemd.installed("qdaemon@shop")
    assert (unit.window, codes(unit)) == (20, "")


@pytest.mark.parametrize(
    ("unit", "folder", "window"),
    [
        ("shop-eu-jobs", "shop-", 5),
        ("shop-eu-jobs", "shop-eu-", 5),
        ("shop-jobs@eu", "shop-", 5),
        ("shop-jobs@eu", "shop-@", 5),
        ("shopping", "shop-", 90),
    ],
)
def test_a_drop_in_for_a_prefix_applies(tmp_path, unit, folder, window):
    (file := tmp_path / f"{unit}.service").write_text(UNIT)
    (drop_ins := tmp_path / f"{folder}.service.d").mkdir()
    (drop_ins / "short.conf").write_text("[Service]\nTimeoutStopSec=5")
    assert supervisors.read([str(file)])[0].window == window


@pytest.mark.parametrize(
    "script",
    [
        *("P", "A=1 P", "P;", "P # why", "cd / && P", "cd /; P", "false || P", "cd / &&\n P\n"),
        *("true && true; P", "true | true; P", "true; true\ntrue && P", "cd / && exec P 2>&1"),
        *("P 2>&1", "P | cat", "P && true", "(P)", "true & P", "true; true && P", "exec P | cat"),
        *("trap : EXIT; P", "if true; then P; fi", "echo 'a; exec b' >&2; P >&1"),
    ],
)
@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_a_shell_is_said_to_stay_when_it_does(shell, script):
    argv = [shell, "-c", script.replace("P", "readlink /proc/self")]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        stays = int(process.stdout.read()) != process.pid
    argv[2] = script.replace("P", "qdaemon run")
    assert bool(command_line.examine(argv).script) == stays


@pytest.mark.parametrize(
    ("settings", "units"),
    [
        ("/etc/qdaemon/qdaemon.toml", ["qdaemon.service"]),
        ("/etc/qdaemon/shop.toml", ["qdaemon@shop.service"]),
        ("/home/me/qdaemon.toml", []),
    ],
)
def test_the_installed_unit_is_found_by_its_settings_file(monkeypatch, settings, units):
    monkeypatch.setenv("SYSTEMD_UNIT_PATH", str(UNITS))
    found = systemd.installed_for(settings)
    assert [unit.name for unit in found] == units
    assert all(unit.extendable and not unit.findings for unit in found)


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        ('CMD ["qdaemon", \\\n  # why\n  "run"]', ""),
        ("CMD exec qdaemon run", ""),
        ("CMD migrate && A=1 exec qdaemon run 2>&1", ""),
        ('CMD ["bash", "-c", "qdaemon run"]', ""),
        ("CMD qdaemon run", "error:shell_form"),
        ("entrypoint\tqdaemon run", "error:shell_form"),
        ("CMD ['qdaemon', 'run']", "error:shell_form"),
        ("CMD exec qdaemon run | tee log", "error:shell_form"),
        ('CMD ["/bin/sh", "-ec", "qdaemon run"]', "error:shell_form"),
        ('ENTRYPOINT ["tini", "--"]\nCMD qdaemon run', "error:shell_form"),
        ('CMD ["gosu", "qdaemon", "sh", "-c", "migrate && qdaemon run"]', "error:shell_form"),
        ('CMD ["su", "app", "-c", "exec qdaemon run"]', "warning:no_drain"),
        ("CMD exec runuser -u app qdaemon run", "error:no_drain"),
        ('ENTRYPOINT exec qdaemon run\nCMD ["ignored"]', ""),
        ('CMD qdaemon run\nCMD ["qdaemon", "run"]', ""),
        ("CMD qdaemon run\nFROM other", ""),
        ("CMD qdaemon run\nFROM --platform=linux/arm64 Base", "error:shell_form"),
        ('CMD qdaemon run\nFROM base\nENTRYPOINT ["qdaemon", "run"]', ""),
        ("HEALTHCHECK --interval=5s \\\n  CMD curl localhost", ""),
        ("RUN cat <<'END' >notes\nCMD qdaemon run\nEND", ""),
        ("RUN echo $((1<<SHIFT))\nCMD qdaemon run", "error:shell_form"),
        ("STOPSIGNAL 9", "error:stop_signal"),
    ],
)
def test_a_dockerfiles_command(read, lines, found):
    assert (
        codes(read(f"# syntax=docker/dockerfile:1\nARG V\nFROM python AS base\n{lines}")) == found
    )


def test_a_dockerfile_may_change_its_escape(read):
    assert codes(read('# escape=`\nFROM python\nCMD ["qdaemon", `\n "run"]')) == ""


@pytest.mark.parametrize(
    ("text", "window", "pre_stop", "is_pid_1"),
    [
        ("FROM python", 10, 0, True),
        ('FROM python\nENTRYPOINT ["/usr/bin/tini", "--"]', 10, 0, False),
        ('FROM python\nENTRYPOINT ["uv", "run"]', 10, 0, False),
        ("FROM python\nCMD cd /app && exec env A=1 uv run qdaemon run", 10, 0, False),
        ('FROM python\nCMD ["gosu", "app", "python3", "-m", "qdaemon", "run"]', 10, 0, True),
        ('FROM python\nCMD ["gosu", "qdaemon", "uv", "run", "qdaemon", "run"]', 10, 0, False),
        (service(), 10, 0, True),
        (service("stop_grace_period: 1d12h"), 129600, 0, True),
        (service("stop_grace_period: '0'"), 0, 0, True),
        (service("stop_grace_period: 1m30s"), 90, 0, True),
        (service("stop_grace_period: 0s, init: true"), 0, 0, False),
        ("x-slow: &slow {stop_grace_period: 2m}\n" + service("<<: *slow"), 120, 0, True),
        (pod(), 30, 0, True),
        (pod(spec="terminationGracePeriodSeconds: 0, shareProcessNamespace: true"), 0, 0, False),
        (pod("lifecycle: {preStop: {sleep: {seconds: 5}}}"), 30, 5, True),
        (pod("lifecycle: {preStop: {exec: {command: [/bin/sleep, '15']}}}"), 30, 15, True),
        (pod("lifecycle: {preStop: {exec: {command: [sh, -c, sleep 1m; x]}}}"), 30, 60, True),
    ],
)
def test_a_containers_window(read, text, window, pre_stop, is_pid_1):
    found = read(text)
    assert (found.window, found.pre_stop, found.daemon_is_pid_1) == (window, pre_stop, is_pid_1)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (service("command: qdaemon run"), ""),  # Unlike a Dockerfile, Compose adds no shell.
        (service("command: sh -c 'migrate; qdaemon run'"), "error:shell_form"),
        (service("stop_signal: SIGHUP"), "error:stop_signal"),
        (pod("command: [sh, -c], args: [qdaemon run]"), "error:shell_form"),
        (pod("lifecycle: {preStop: {httpGet: {path: /}}}"), "warning:pre_stop"),
        (pod(spec="initContainers: [{name: qdaemon, restartPolicy: Always}]"), "warning:sidecar"),
    ],
)
def test_a_containers_command_and_hooks(read, text, found):
    assert codes(read(text)) == found


def test_a_dockerfile_is_the_image_of_the_service_beside_it(read):
    image = "FROM python\nCMD qdaemon run"
    assert codes(read(image, service())) == "error:shell_form"
    assert codes(read(image, service("entrypoint: [qdaemon, run]"))) == ""


def test_a_later_compose_file_overrides_an_earlier_one(read):
    override = "services: {jobs: {stop_grace_period: 1m}}"
    found = read(service("stop_grace_period: 5s, init: true"), override)
    assert (found.window, found.daemon_is_pid_1) == (60, False)


def test_a_later_compose_file_may_reset_and_override(read):
    first = service("stop_grace_period: 1m, init: true, volumes: ['a:/a'], deploy: {replicas: 3}")

    def then(keys):
        return read(first, f"services: {{db: !reset null, jobs: {{{keys}}}}}")

    found = then("stop_grace_period: !reset 5s, init: null, volumes: ['b:/b'], deploy: {mode: x}")
    assert (found.window, found.daemon_is_pid_1) == (10, False)
    assert (list(found.storage.mounts), found.storage.replicas) == (["/a", "/b"], 3)
    found = then("stop_grace_period: !override 5s, volumes: !override [/b], deploy: !override {}")
    assert (found.window, list(found.storage.mounts), found.storage.replicas) == (5, ["/b"], 1)


def test_the_service_is_chosen_by_its_command_or_by_name(read):
    text = "services: {qdaemon-exporter: {}, worker: {command: [qdaemon, run]}, other: {}}"
    assert read(text).name.endswith("(worker)")
    assert read(text, name="other").name.endswith("(other)")


def test_a_pod_is_found_among_other_resources(read):
    workload = "{kind: Deployment, spec: {template: {spec: {containers: [{name: jobs}]}}}}"
    assert read(f"---\nkind: Service\n---\n---\nkind: List\nitems: [{workload}]").window == 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a systemd unit, a Dockerfile"),
        ("services: [", "not valid YAML"),
        ("kind: Pod\nspec: {{ .Values.spec }}", "helm template"),
        ("name:\u00a0shop\nservices: {}", "line 1 holds a no-break space"),
        ("kind: Service", "found no pod"),
        ("services:", "expected at least one service"),
        ("services: [a]", "services: expected a table"),
        ("services: {web: {}, jobs: {}}", "which of jobs, web runs qdaemon; say which with --name"),
        (service("stop_grace_period: 30"), "jobs.stop_grace_period: expected a duration with its"),
        (service("stop_grace_period: '${GRACE}'"), "docker compose config"),
        (service("extends: base"), "docker compose config"),
        (pod(spec="terminationGracePeriodSeconds: 30s"), "Seconds: expected a whole number"),
        (pod("terminationGracePeriodSeconds: 60"), "belongs in the pod's spec"),
        (service("stop_grace_period: 1m 30s"), "expected a duration with its unit"),
    ],
)
def test_a_file_that_cannot_be_judged_says_why(read, text, message):
    with pytest.raises(Misconfigured, match=f"file0: .*{re.escape(message)}"):
        read(text)
