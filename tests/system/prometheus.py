"""A real Prometheus on loopback, with the shipped configuration and alerts."""

import json
import signal
import subprocess
from contextlib import contextmanager
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from tests.harness import PATIENCE, ROOT, free_port, wait_for

MONITORING = ROOT / "packaging/monitoring"


def firing(alert):
    return f'ALERTS{{alertname="{alert}", alertstate="firing"}}'


class Prometheus:
    def __init__(self, home, target, alerts=None):
        config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        config["global"]["evaluation_interval"] = "250ms"
        (scrape,) = config["scrape_configs"]
        scrape.update(scrape_interval="500ms", static_configs=[{"targets": [target]}])
        (home / "prometheus.yml").write_text(yaml.safe_dump(config))
        (home / "alerts.yml").write_text(alerts or (MONITORING / "alerts.yml").read_text())
        self._address = f"127.0.0.1:{free_port()}"
        self._process = subprocess.Popen(
            [
                "prometheus",
                f"--config.file={home}/prometheus.yml",
                f"--storage.tsdb.path={home}/data",
                f"--web.listen-address={self._address}",
                "--log.level=warn",
            ]
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    def query(self, expression):
        """The series that match now; none while Prometheus is starting."""
        url = f"http://{self._address}/api/v1/query?{urlencode({'query': expression})}"
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE) as response:
                return json.load(response)["data"]["result"]
        except HTTPError as error:
            assert error.code == 503, f"{expression}: {error.read()}"
        except URLError:
            assert self._process.poll() is None, "Prometheus has exited"
        return []

    def wait_for(self, expression):
        return wait_for(lambda: self.query(expression), expression)

    @contextmanager
    def between_two_scrapes(self):
        self._process.send_signal(signal.SIGSTOP)
        wait_for(self._is_frozen, "Prometheus to freeze")
        yield
        self._process.send_signal(signal.SIGCONT)

    def _is_frozen(self):
        with open(f"/proc/{self._process.pid}/status") as status:
            return "T (stopped)" in status.read()
