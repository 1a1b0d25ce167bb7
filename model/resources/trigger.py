"""What triggers have in common, so that code about them all need not name each kind."""

from typing import TYPE_CHECKING, Protocol

from fissile.model.resources.base import FissionResource, Status
from fissile.model.resources.delivery import Delivery
from fissile.model.resources.references import FunctionRef


class _CallsFunction(Protocol):
    @property
    def function_ref(self) -> FunctionRef: ...


class Trigger(FissionResource):
    """It calls a function."""

    # Each kind declares these as fields of its own types.
    if TYPE_CHECKING:
        spec: _CallsFunction
        status: Status


class EventTrigger(Trigger):
    """Its events wait in lanes."""

    if TYPE_CHECKING:
        spec: Delivery

    @property
    def lane_kind(self) -> str:
        return self.info().lanes[0]


def creation_order(resource: FissionResource) -> tuple[float, str, str]:
    """Of two resources that want one thing, such as a path, the lesser wins."""
    created = resource.metadata.creation_timestamp
    return created.timestamp() if created else 0, resource.namespace, resource.name
