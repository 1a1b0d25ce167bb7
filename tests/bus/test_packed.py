import asyncio

from fissile.bus.kv import WatchCache
from fissile.model.plans import Code
from fissile.service.tasks import stop


async def test_a_packed_mirror_gives_every_value_and_every_former_one(bus):
    changes = []
    mirror = WatchCache(
        bus.plans,
        "packed.*",
        lambda _, data: Code.model_validate_json(data),
        lambda *change: changes.append(change),
        packed=True,
    )
    wanted = {f"packed.{number}": Code(digest=str(number)) for number in range(600)}
    await asyncio.gather(*(bus.plans.put(key, code) for key, code in wanted.items()))
    following = asyncio.create_task(mirror.run())
    await mirror.loaded.wait()
    await bus.plans.put("packed.0", Code(digest="new"))
    await mirror.reach(await bus.plans.delete("packed.1"))
    await stop(following)

    assert changes[-2:] == [
        ("packed.0", Code(digest="0"), Code(digest="new")),
        ("packed.1", wanted.pop("packed.1"), None),
    ]
    assert dict(mirror.items) == wanted | {"packed.0": Code(digest="new")}
