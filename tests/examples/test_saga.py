import json
import subprocess
import sys
import urllib.request
from pathlib import Path

from tests.support.waiting import eventually
from tests.workflows.conftest import post

EXAMPLE = Path(__file__).parents[2] / "examples/saga"


def test_its_unit_tests_pass():
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-c/dev/null"]
    done = subprocess.run([*command, "."], cwd=EXAMPLE, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout


def test_orders_end_shipped_or_wholly_undone_through_kills(platform):
    platform.cli("deploy", EXAMPLE / "shop.py")
    for number, cents in enumerate((450, 300, 200_000)):
        post(f"{platform.router}/orders", {"id": str(number), "item": "tea", "cents": cents})
    for name in ("workflows", "router-0"):
        platform.kill(name)
    platform.wait_ready()

    def phases():
        listed = json.loads(platform.cli("workflow", "runs", "list", "-o", "json").stdout)
        return sorted(run["status"]["phase"] for run in listed)

    eventually(lambda: phases() == ["Failed", "Running", "Running"], 60)
    post(f"{platform.router}/orders/0/approval", None)
    post(f"{platform.router}/orders/1/approval?approved=false", None)
    eventually(lambda: phases() == ["Failed", "Failed", "Succeeded"], 60)
    with urllib.request.urlopen(f"{platform.router}/books") as response:
        assert json.load(response) == {"cents": 450, "reserved/tea": 1, "shipped/tea": 1}
