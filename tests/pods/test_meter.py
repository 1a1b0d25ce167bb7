"""What the executor makes of pods that cannot be asked what they use."""

from types import SimpleNamespace

from fissile.executor.backends.kubernetes.meter import PodMeter
from fissile.kube.pods.claims import Claim


async def test_a_pod_that_is_being_created_is_not_measured():
    claim = Claim("new", {"metadata": {"name": "new", "namespace": "pods"}}, restarts=0)
    meter = PodMeter(SimpleNamespace(listeners=[]), SimpleNamespace(held={"new": claim}), None)
    assert meter.read("new", 0) is None
    assert list(meter.nodes(["new"], 0)) == [""]
    assert await meter.memory(["new"]) == {}
