"""A real Prometheus on loopback, and promtool. Both come from Debian, since conda-forge's package lacks promtool."""

import subprocess
from pathlib import Path
from typing import Any, Self

import urllib3
import yaml

from lab.errors import LabError
from lab.ports import free_port
from lab.process import Process


def promtool(*arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """All its output is in `stdout`."""
    command = ["promtool", *arguments]
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )


class Prometheus(Process):
    """Scrapes one port each second. As a context manager it is started inside the block, and killed after it."""

    def __init__(self, folder: Path, target_port: int, rules: Path) -> None:
        self._port = free_port()
        config = folder / "prometheus.yml"
        # As the ServiceMonitor has it.
        job = {
            "job_name": "gpuhold",
            "honor_labels": True,
            "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}],
        }
        each_second = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config.write_text(yaml.safe_dump({"global": each_second, "rule_files": [str(rules)], "scrape_configs": [job]}))
        command = [
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'prometheus'}",
            f"--web.listen-address=127.0.0.1:{self._port}",
        ]
        super().__init__(command, folder / "logs/prometheus.log")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def wait_for_scrape(self) -> None:
        self.wait_until(lambda: self._is_ready() and self.query("up == 1"), "its first scrape")

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        """Each series' labels and value now."""
        reply: dict[str, Any] = self._get("/api/v1/query", query=expression).json()
        if reply["status"] != "success":
            raise LabError(f"Prometheus refuses {expression}: {reply['error']}")
        return [(each["metric"], float(each["value"][1])) for each in reply["data"]["result"]]

    def _is_ready(self) -> bool:
        try:
            return self._get("/-/ready").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _get(self, path: str, **fields: str) -> urllib3.BaseHTTPResponse:
        return urllib3.request("GET", f"http://127.0.0.1:{self._port}{path}", fields=fields, retries=False, timeout=30)
