"""`qdaemon check` against what the running systemd makes of the unit."""

import json

from tests.system.service import SETTINGS


def test_it_goes_by_what_systemd_has_loaded(service):
    machine = service.machine

    def check(options=f"--config {SETTINGS}"):
        report = json.loads(machine.run(f"qdaemon check --json {options} || true", "qdaemon"))
        return report["budgets"][0]["window"], [each["code"] for each in report["findings"]]

    assert check() == (None, [])
    assert check("--static") == (None, ["not_checked"])

    # No file of the unit's has this window.
    machine.write("/etc/systemd/system.conf.d/a.conf", "[Manager]\nDefaultTimeoutStopSec=1min 5")
    machine.run("sed -i /^TimeoutStopSec/d /lib/systemd/system/qdaemon.service")
    service.override("Type=exec\nWatchdogSec=0\nFileDescriptorStoreMax=0\nTimeoutStopSec=5mins")
    assert check() == (65, ["ignored"])

    machine.write("/etc/systemd/system/qdaemon.service.d/test.conf", "[Service]\nKillMode=none")
    assert check() == (65, ["stale"])
