"""What the mirror has put on the bus."""

from fissile.model.plans import Revision, revision_key
from fissile.model.resources.configuration import Secret
from tests.support.waiting import until


async def revision(api, name="hello"):
    return await api.bus.plans.get(revision_key(api.namespace, name), Revision)


async def revision_where(api, holds, name="hello"):
    async def met():
        found = await revision(api, name)
        return found and holds(found) and found

    return await until(met)


async def until_status(api, path, status):
    async def met():
        return (await api.get(path)).status == status

    await until(met)


async def secrets_on_bus(api):
    return {
        it.name: it.files() for it in (await api.bus.resources.load("secrets.>", Secret)).values()
    }
