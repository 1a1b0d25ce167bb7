from tests.real_node.installation import patiently

ECHO = """
import time, flask
def main():
    time.sleep(0.5)
    return flask.request.get_data()
"""


def test_a_backlog_is_delivered_after_a_reboot(fissile, node):
    fissile.add_environment("python")
    fissile.deploy("echo", ECHO, "--concurrency=1")
    topics = "--topic=backlog.in", "--resptopic=backlog.out", "--errortopic=backlog.failed"
    fissile.cli("mqt", "create", "--name=echo", "--function=echo", *topics)
    events = {f"event-{number}" for number in range(100)}
    (fissile.folder / "events").write_text("\n".join(events))
    fissile.cli("topic", "publish", "backlog.in", "--lines=events")

    def delivered():
        read = fissile.cli("topic", "read", "backlog.out", "--from-start", check=False)
        return set(read.stdout.split())

    assert patiently(delivered) < events
    node.reboot()
    patiently(lambda: delivered() == events)
    assert fissile.call("/echo", None) == (200, "")
    patiently(lambda: fissile.cli("check", check=False).returncode == 0)
