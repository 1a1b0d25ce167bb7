"""What is left when the owner is deleted. This test must come last."""

from fissile.kube.kinds import AUTOSCALERS, CONFIG_MAPS, DEPLOYMENTS, SECRETS, SERVICES
from tests.kubernetes.pods.rig import NAMESPACE, OWNER, WHO, strategy
from tests.support.waiting import until


async def test_deleting_the_owner_deletes_everything(rig):
    await rig.deploy("last", WHO.format("last"))
    await rig.deploy("last-own", WHO.format("last-own"), **strategy("newdeploy", 1, 1))
    assert (await rig.call("last")).status == 200
    await until(lambda: rig.find(AUTOSCALERS, functionName="last-own"))
    await rig.kube.delete(CONFIG_MAPS, NAMESPACE, OWNER)
    for kind in (DEPLOYMENTS, AUTOSCALERS, SERVICES, SECRETS):
        await rig.until_none(kind, role="function")

    async def no_pods():
        return not await rig.pods()

    await until(no_pods)
