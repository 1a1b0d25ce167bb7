"""The model of each kind in the table."""

from importlib import import_module

from fissile.model.errors import Invalid
from fissile.model.kinds import KIND_TABLE
from fissile.model.resources.base import DEFAULT_NAMESPACE, Resource, entry

BY_KIND: dict[str, type[Resource]] = {
    name: getattr(import_module(f"fissile.model.resources.{info.module}"), name)
    for name, info in KIND_TABLE.items()
}
# In the order in which to apply them.
KINDS = tuple(BY_KIND.values())
BY_LANE = {lane: kind for kind in KINDS for lane in kind.info().lanes}
BY_PLURAL: dict[str, type[Resource]] = {kind.plural: kind for kind in KINDS}


def kind_named(kind: object) -> type[Resource]:
    if not isinstance(kind, str) or kind not in BY_KIND:
        cause = f"unknown kind {kind[:64]!r}" if isinstance(kind, str) else "no kind is given"
        raise Invalid(f"{cause}; the kinds are {', '.join(sorted(BY_KIND))}")
    return BY_KIND[kind]


def parse_resource(
    document: object, *, namespace: str = DEFAULT_NAMESPACE, in_specs: bool = False
) -> tuple[Resource, list[str]]:
    """`Resource.parse`, for a document that says which kind it is."""
    kind = kind_named(entry(document, "kind"))
    return kind.parse(document, namespace=namespace, in_specs=in_specs)
