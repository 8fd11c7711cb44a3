"""qdaemon@.service: one daemon for each user."""

from tests.system.packages import CHECKOUT, NEXT_VERSION
from tests.system.service import apt_install

SHOP = "--config /etc/qdaemon/shop.toml"

SHOP_SETTINGS = """
state_dir = "/var/lib/qdaemon@shop"
socket = "/run/qdaemon@shop/qdaemon.sock"
modules = ["tasks"]
python_path = ["/srv/app"]
"""

# There is no network for pip, so the virtualenv gets the deb's copy of qdaemon and its libraries.
MAKE_VIRTUALENV = """
python3 -m venv --without-pip --system-site-packages /srv/shop/venv
cp -r /usr/lib/python3/dist-packages/qdaemon /srv/shop/venv/lib/python3*/site-packages
sed '1s,.*,#!/srv/shop/venv/bin/python,' /usr/bin/qdaemon > /srv/shop/venv/bin/qdaemon
chmod +x /srv/shop/venv/bin/qdaemon
"""


def test_an_instance_has_its_own_user_virtualenv_and_journal(service):
    machine = service.machine
    machine.run("useradd --system --user-group shop")
    machine.run(MAKE_VIRTUALENV)
    machine.write("/etc/qdaemon/shop.toml", SHOP_SETTINGS)

    machine.run("systemctl enable --now qdaemon@shop")
    machine.run("systemctl reload qdaemon@shop")
    upgraded = machine.run(f"qdaemon upgrade {SHOP}")
    assert upgraded.startswith("Upgraded qdaemon@shop.service to the release /srv/app, ")
    assert machine.run("qdaemon reload").startswith("Reloaded qdaemon.service.")
    assert "qdaemon@shop" not in machine.run("/usr/libexec/qdaemon/upgrade-service")

    identity = service.ask(f"submit --wait {SHOP} tasks.identity", "shop")["result"]
    assert (identity["user"], identity["prefix"]) == ("shop", "/srv/shop/venv")
    assert service.status()["jobs"]["succeeded"] == 0
    assert "join the group shop" in machine.fail(f"qdaemon jobs {SHOP}", "qdaemon")
    assert "qdaemon@shop" in machine.run(f"/srv/shop/venv/bin/qdaemon check {SHOP}", "shop")

    machine.run("apt purge --yes qdaemon")
    assert machine.fail("systemctl is-active qdaemon@shop") == "inactive"
    assert machine.exists("/var/lib/qdaemon@shop")


def test_an_instance_for_commands_needs_no_virtualenv_and_follows_the_package(service, next_deb):
    machine, backup = service.machine, "--config /etc/qdaemon/backup.toml"
    machine.run("systemctl disable --now qdaemon")
    manual = (CHECKOUT / "docs/operate.md").read_text().partition("### For commands")[2]

    machine.run(manual.partition("```sh\n")[2].partition("```")[0])

    assert machine.run(f"qdaemon submit --wait {backup} whoami") == "backup"
    assert "qdaemon@backup" in machine.run(f"qdaemon check {backup}", "backup")
    machine.run("systemctl reload qdaemon@backup")
    assert f"qdaemon@backup.service to qdaemon {NEXT_VERSION}" in apt_install(machine, next_deb)


def test_the_template_differs_from_the_plain_unit_only_in_names_and_paths():
    plain, template = (
        {line for line in (CHECKOUT / "units" / name).read_text().splitlines() if line[:1] != "#"}
        for name in ("qdaemon.service", "qdaemon@.service")
    )

    assert [line for line in template - plain if "%i" not in line] == []
    assert [line for line in plain - template if "qdaemon" not in line] == []
