"""The Debian package: what it installs, and what it leaves behind."""

import gzip
import os
import re
import subprocess
from dataclasses import replace

from qdaemon import __version__
from qdaemon.cli import cli
from qdaemon.settings.file import load
from tests.system.packages import CHECKOUT
from tests.system.prometheus import MONITORING
from tests.system.service import SETTINGS, Service, apt_install, deploy_app


def test_lintian_has_no_error_or_warning(deb):
    (changes,) = deb.parent.glob("*.changes")

    subprocess.run(["lintian", "--allow-root", "--fail-on=error,warning", changes], check=True)


def test_the_man_page_has_every_command_and_option(deb, tmp_path):
    subprocess.run(["dpkg-deb", "--extract", deb, tmp_path], check=True)
    page = gzip.decompress((tmp_path / "usr/share/man/man1/qdaemon.1.gz").read_bytes()).decode()

    sections = dict(re.findall(r"\.SS qdaemon (\S+)(.*?)(?=\n\.S[SH] )", page, re.DOTALL))

    assert [name.replace("\\", "") for name in sections] == cli.list_commands(None)
    assert r"\-\-wait" in sections["submit"]


def test_the_comments_in_the_settings_file_are_valid_and_give_the_defaults(tmp_path):
    shipped = CHECKOUT / "packaging/qdaemon.toml"
    uncommented = tmp_path / "qdaemon.toml"
    uncommented.write_text(re.sub(r"(?m)^#(?=\S)", "", shipped.read_text()))

    defaults, spelled_out = load(str(shipped)), load(str(uncommented))

    for section in ("shutdown", "retention", "limits", "queues"):
        assert getattr(spelled_out, section) == getattr(defaults, section)
    assert replace(spelled_out.log, file=None) == defaults.log


def test_install_starts_a_service_that_runs_jobs_and_serves_metrics(machine, deb):
    apt_install(machine, deb)

    service = Service(machine)
    assert service.systemctl("is-enabled") == "enabled"
    assert machine.run("systemd-analyze verify --man=no qdaemon.service") == ""
    assert machine.run("ls /usr/share/qdaemon/monitoring").split() == sorted(os.listdir(MONITORING))
    needed = {"network-online.target", "remote-fs.target", "nss-user-lookup.target"}
    assert needed <= set(service.show("After").split())
    assert "network-online.target" in service.show("Wants")
    machine.write("/etc/qdaemon/conf.d/greet.toml", '[commands.greet]\nargv = ["echo", "hello"]')
    service.systemctl("reload")
    assert machine.run("qdaemon submit --wait greet") == "hello"
    scrape = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9747/metrics').read())"
    assert "process_open_fds" in machine.run(f'python3 -c "{scrape}"')

    service.systemctl("stop")
    machine.run("useradd --user-group exporter")
    textfile = machine.run("cat /var/lib/qdaemon-metrics/qdaemon.prom", "exporter")
    assert 'qdaemon_shutdowns_total{outcome="clean"} 1' in textfile


def test_the_same_package_runs_jobs_on_debian_13(debian_13, deb):
    service = Service(debian_13)
    assert debian_13.run("cat /etc/debian_version").startswith("13.")

    apt_install(debian_13, deb)

    assert debian_13.run("qdaemon submit --wait -- id --user --name") == "qdaemon"
    deploy_app(debian_13)
    service.configure()
    assert service.ask("upgrade")["unit"] == "qdaemon.service"
    assert service.ask("submit --wait tasks.identity")["result"]["version"] == __version__
    service.systemctl("stop")
    assert service.show("Result") == "success"


def test_bash_completes_commands(service):
    script = """
        source /usr/share/bash-completion/completions/qdaemon
        COMP_WORDS=(qdaemon sh) COMP_CWORD=1
        _qdaemon_completion qdaemon
        echo ${COMPREPLY[@]}
    """

    assert service.machine.run(f"bash -c '{script}'") == "show shutdowns"


def test_check_reads_the_installed_unit(service):
    check = f"qdaemon check --config {SETTINGS}"
    assert "qdaemon.service" in service.machine.run(check, "qdaemon")

    service.override("KillMode=control-group")

    assert "KillMode=mixed" in service.machine.fail(check, "qdaemon")


def test_remove_keeps_the_journal_and_purge_deletes_it(service, deb):
    machine = service.machine
    id = service.ask("submit --wait -- true")["id"]

    machine.run("apt remove --yes qdaemon")
    assert service.show("ActiveState") == "inactive"
    assert machine.exists(SETTINGS)

    apt_install(machine, deb)
    assert service.job(id)["state"] == "succeeded"

    machine.run("apt purge --yes qdaemon")
    assert machine.run("find /etc /usr /var/lib /var/log -name '*qdaemon*'") == ""
