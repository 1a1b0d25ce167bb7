"""A real Prometheus that scrapes one address, and promtool."""

import json
import re
import subprocess
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.support.debian import program
from tests.support.waiting import eventually

_open = build_opener(ProxyHandler({})).open


def promtool(*arguments, text=None):
    command = [program("promtool"), *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)


class Prometheus:
    """`with Prometheus(folder, "127.0.0.1:8080") as prometheus:` has its `url`."""

    def __init__(self, folder, target, rules=(), scrape=None):
        self.folder = folder
        scrape = {"job_name": "fissile", "static_configs": [{"targets": [target]}]} | (scrape or {})
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(path) for path in rules],
            "scrape_configs": [scrape],
        }
        (folder / "prometheus.yaml").write_text(json.dumps(config))

    def __enter__(self):
        command = [program("prometheus"), "--config.file=prometheus.yaml"]
        command += ["--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0"]
        log = self.folder / "prometheus.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(command, cwd=self.folder, stderr=output)
        try:
            listening = r'msg="Listening on".* address=(\S+)'
            self.url = "http://" + eventually(lambda: re.search(listening, log.read_text()))[1]
            eventually(self._is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def query(self, expression):
        """Each series' labels and value."""
        with _open(f"{self.url}/api/v1/query?{urlencode({'query': expression})}") as answer:
            return [
                (it["metric"], float(it["value"][1])) for it in json.load(answer)["data"]["result"]
            ]

    def _is_ready(self):
        with suppress(OSError), _open(f"{self.url}/-/ready"):
            return True
