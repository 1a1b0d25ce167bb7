"""It takes the place of the install that the other tests share, so it runs last."""

import subprocess
import sys
from contextlib import closing
from itertools import count

from tests.kubernetes.installed.support import names, repeating
from tests.real_node.installation import OnNode, patiently
from tests.real_node.rig.images import RELEASED
from tests.support.kubernetes.installation import CHART

RELAY = """
import time, fissile_sdk, flask
def main():
    time.sleep(0.5)
    fissile_sdk.publish("load.in", flask.request.args["n"])
    return "sent"
"""
ECHO = "import flask\ndef main(): return flask.request.get_data()"


class Released(OnNode):
    """With that release's commands, also after the upgrade."""

    chart = RELEASED / "deploy/charts/fissile"

    def cli(self, *arguments, check=True):
        command = sys.executable, "-P", "-m", "fissile", *arguments
        env = self.env | {"PYTHONPATH": str(RELEASED)}
        done = subprocess.run(command, env=env, cwd=self.folder, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done


def test_an_upgrade_from_the_release_under_load_fails_no_call_and_loses_no_event(node, tmp_path):
    fissile = Released(node, tmp_path)
    fissile.uninstall()
    node.kubectl("delete", "--namespace=fission", "pods,persistentvolumeclaims", "--all")
    node.kubectl("delete", "customresourcedefinitions", "--all")
    fissile.install("images.tag=released")
    fissile.cli("env", "create", "--name=python", "--image=fission/python-env", "--poolsize=1")
    one = "--concurrency=1", "--requestsperpod=4", "--specializationtimeout=600"
    fissile.deploy("relay", RELAY, "--publishes=load.in", *one)
    fissile.deploy("echo", ECHO, *one)
    topics = "--topic=load.in", "--resptopic=load.out"
    fissile.cli("mqt", "create", "--name=echo", "--function=echo", *topics)
    numbers, accepted = count(), []

    def send(connection):
        event = str(next(numbers))
        connection.request("GET", f"/relay?n={event}")
        answer = connection.getresponse()
        assert (answer.status, answer.read()) == (200, b"sent")
        accepted.append(event)

    def on_a_new_connection():
        with closing(fissile.connect()) as connection:
            send(connection)

    def delivered():
        read = fissile.cli("topic", "read", "load.out", "--from-start", check=False)
        return set(read.stdout.split())

    def released_pods():
        pods = fissile.pods("fission") + fissile.pods("fission-function")
        return names(it for it in pods if ":released" in str(it["spec"]["containers"]))

    with closing(fissile.connect()) as kept, repeating(lambda: send(kept), on_a_new_connection):
        patiently(delivered)
        assert released_pods()
        node.kubectl("apply", "--server-side", "--force-conflicts", "--filename", CHART / "crds")
        fissile.chart = CHART
        fissile.upgrade("images.tag=")
        patiently(lambda: not released_pods())
        so_far = len(accepted)
        patiently(lambda: len(accepted) > so_far + 10)
    print(f"{len(accepted)} calls each published an event.")
    patiently(lambda: delivered() == set(accepted))

    fissile.upgrade("nats.sidecar.enabled=true")
    patiently(
        lambda: (
            fissile.cli("topic", "publish", "load.in", "--data=last", check=False).returncode == 0
        )
    )
    patiently(lambda: delivered() == {*accepted, "last"})
