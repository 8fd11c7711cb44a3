"""An administrator moves a crontab to the packaged service, with a mail server and Prometheus."""

from tests.receivers import MailServer, server_context
from tests.system.conftest import require
from tests.system.machine import until
from tests.system.prometheus import Prometheus, firing
from tests.system.service import SETTINGS
from tests.tls import Authority

CRONTAB = """\
MAILTO=ops@example.org
* * * * * echo dumping; ls /srv/shop
* * * * * /bin/date
"""
NOTIFY = """
include = ["conf.d/*.toml"]
metrics.listen = "127.0.0.1:9747"

[notify]
mail_from = "qdaemon@example.org"
smtp = "{}"
smtp_tls = "starttls"
smtp_user = "me"
smtp_password_file = "/run/credentials/qdaemon.service/smtp"
ca_file = "ca.pem"
delay = 0
"""


def test_a_failing_line_makes_one_mail_and_one_alert_which_a_triggered_run_clears(
    service, tmp_path
):
    require("prometheus")
    machine = service.machine
    Authority(tmp_path).issue()
    machine.copy(tmp_path / "ca.pem", "/etc/qdaemon")
    machine.write("/root/shop", CRONTAB)
    machine.run("""
        (umask 077; echo sesame > /etc/qdaemon/smtp-password)
        mkdir -p /etc/qdaemon/conf.d
        qdaemon import-crontab /root/shop > /etc/qdaemon/conf.d/shop.toml
        # A sixth field, so that the ticks come every two seconds.
        sed -i 's|^cron = "\\(.*\\)"|cron = "\\1 */2"|' /etc/qdaemon/conf.d/shop.toml
    """)
    service.override("LoadCredential=smtp:/etc/qdaemon/smtp-password")
    alerts = machine.run("cat /usr/share/qdaemon/monitoring/alerts.yml")

    with (
        machine.network(),
        MailServer("sesame", tls_context=server_context(tmp_path)) as server,
        Prometheus(tmp_path, "127.0.0.1:9747", alerts) as prometheus,
    ):
        service.restart(NOTIFY.format(server.address))
        prometheus.wait_for('qdaemon_task_runs_total{schedule="shop-echo", outcome="failed"} >= 3')
        prometheus.wait_for('qdaemon_schedule_status{schedule="shop-date", status="ok"} == 1')
        prometheus.wait_for(firing("QdaemonScheduleFailing"))
        (alert,) = prometheus.query("ALERTS")
        assert alert["metric"]["schedule"] == "shop-echo"
        (mail,) = until(lambda: server.mails)
        assert mail.recipients == ["ops@example.org"]
        assert "shop-echo failed: exited with status 2: ls: cannot access" in mail["Subject"]
        assert "The end of its output:\n    dumping\n    ls: " in mail.text

        # With no more ticks, only the triggered run can clear the alert.
        machine.run("""sed -i 's|^cron = .*|cron = "0 0 29 2 *"|' /etc/qdaemon/conf.d/shop.toml""")
        service.systemctl("reload")
        service.wait_until_idle()
        machine.run("mkdir /srv/shop")
        assert prometheus.query("ALERTS")
        assert machine.run("qdaemon trigger shop-echo --wait") == "dumping"
        until(lambda: not prometheus.query("ALERTS"))
        assert len(server.mails) == 1

        machine.run(f"qdaemon check --notify --config {SETTINGS}", "qdaemon")
        assert server.mails[1]["Subject"].endswith("a trial notice")
