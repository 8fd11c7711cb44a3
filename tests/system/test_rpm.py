"""The rpm's files and scriptlets, on Debian: its rpm database is empty, hence --nodeps."""

import os

from qdaemon import __version__
from tests.system.packages import NEXT_VERSION
from tests.system.prometheus import MONITORING
from tests.system.service import SETTINGS, Service, deploy_app


def test_the_rpm_installs_upgrades_in_place_and_erases(machine, rpm, next_rpm):
    service = Service(machine)
    deploy_app(machine)

    machine.run(f"rpm --install --nodeps {machine.copy(rpm)}")
    assert service.show("ActiveState") == "inactive"  # Fedora's packages start nothing.
    assert machine.run("ls /usr/share/qdaemon/monitoring").split() == sorted(os.listdir(MONITORING))
    assert machine.exists("/etc/qdaemon/conf.d")
    service.restart()
    assert service.ask("submit --wait tasks.identity")["result"]["user"] == "qdaemon"

    long_job = service.start_held_job("long")
    machine.run(f"rpm --upgrade --nodeps {machine.copy(next_rpm)}")
    service.ask(f"wait {service.submit('tasks.note', 'short')}")
    service.open_gate("long")
    service.ask(f"wait {long_job}")
    versions = [(note.name, note.version) for note in service.ledger()]
    assert versions == [("short", NEXT_VERSION), ("long", __version__)]

    machine.run("rpm --erase qdaemon")
    assert (service.show("ActiveState"), service.show("LoadState")) == ("inactive", "not-found")
    assert not machine.exists("/usr/bin/qdaemon")
    assert machine.exists(f"{SETTINGS}.rpmsave")
    assert machine.run("ls /var/lib/qdaemon")
