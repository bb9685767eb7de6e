"""A real Prometheus on loopback, running the shipped scrape job and rules against one target."""

import json
import re
import shutil
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager

from support.needs import REPOSITORY, program

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus:
    def __init__(self, process, log):
        self._process, self._log = process, log
        # Port 0 is chosen by the kernel, so the log is the only place that names it.
        listening = r'"Listening on" address=(127\.0\.0\.1:\d+)'
        self.url = "http://" + self._until(lambda: re.search(listening, log.read_text()))[1]

    def api(self, path, **parameters):
        """The answer's `data`, or None while the server is still starting."""
        url = f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            with _DIRECT.open(url, timeout=30) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            if error.code == 503:
                return None
            raise AssertionError(error.read().decode()) from error

    def query(self, expression):
        """(labels, value) for each series."""
        data = self.api("query", query=expression) or {"result": []}
        return [(series["metric"], float(series["value"][1])) for series in data["result"]]

    def wait_for(self, expression):
        return self._until(lambda: self.query(expression), expression)

    def _until(self, probe, what="its start"):
        deadline = time.monotonic() + 90
        while not (found := probe()):
            alive = self._process.poll() is None and time.monotonic() < deadline
            assert alive, f"Prometheus never got to {what}:\n{self._log.read_text()}"
            time.sleep(0.1)
        return found


@contextmanager
def prometheus(directory, target):
    """`target` is HOST:PORT."""
    directory.mkdir(parents=True, exist_ok=True)
    shipped = (REPOSITORY / "config/prometheus.yml").read_text()
    assert "127.0.0.1:9785" in shipped
    config = directory / "prometheus.yml"
    config.write_text(shipped.replace("127.0.0.1:9785", target).replace("30s", "1s"))
    shutil.copy(REPOSITORY / "config/alerts.yml", directory)
    command = [
        program("prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={directory / 'data'}",
        "--web.listen-address=127.0.0.1:0",
    ]
    log = directory / "prometheus.log"
    with log.open("w") as stream, subprocess.Popen(command, stderr=stream) as process:
        try:
            yield Prometheus(process, log)
        finally:
            process.kill()
