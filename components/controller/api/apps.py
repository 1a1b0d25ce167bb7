"""The apps that are deployed, as the labels of their resources tell."""

from collections import Counter

from fissile.components.controller.api.endpoint import Call, Endpoint, Query, Shape, scoped
from fissile.model.names import STAGE_LABEL
from fissile.model.resources.kinds import BY_PLURAL


class AppInfo(Shape):
    namespace: str
    name: str
    # Empty unless it was deployed as one.
    stage: str
    # How many resources it has, by kind.
    parts: dict[str, int]


async def index(call: Call, query: Query) -> list[AppInfo]:
    await call.services.store.sync()
    catalog = call.services.store.catalog
    return [
        AppInfo(
            namespace=namespace,
            name=name,
            stage=catalog.items[min(keys)].metadata.labels.get(STAGE_LABEL, ""),
            parts=Counter(BY_PLURAL[key.partition(".")[0]].__name__ for key in keys),
        )
        for (namespace, name), keys in sorted(catalog.apps.items())
        if query.namespace in ("", namespace)
    ]


ENDPOINTS = scoped(
    "namespace", Endpoint("GET", "/v2/apps", "List apps", index, answer=list[AppInfo])
)
