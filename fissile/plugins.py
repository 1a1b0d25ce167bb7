"""All that a plug-in imports from Fissile. docs/guides/plugins.md describes it.

A name loads on first use, so that a plug-in loads only the component that it runs in.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fissile.model.errors import (
    Conflict,
    FissileError,
    Forbidden,
    Full,
    Invalid,
    NotFound,
    TooLarge,
    Unavailable,
)

_LAZY = {
    name: f"fissile.{module}"
    for module, names in {
        "components.builder.build_log": "BuildLog",
        "components.builder.runner": "Order Runner",
        "components.controller.access.grants": "Authorizer Grant Need",
        "executor.backends.protocol": "Backend Ended Found Template Workload",
        "executor.backends.site": "Site",
        "executor.scaling.strategy": "Strategy",
        "executor.specialization": "InstanceLost Loader LoadFailed Specialization",
        "fetcher.cache": "CodeCache",
        "model.plans": "Code Revision",
        "model.resources.environment": "Environment",
        "triggers.brokers.options": "Options",
        "triggers.brokers.protocol": "Broker BrokerError Message Sink Source Subscription",
    }.items()
    for name in names.split()
}

if TYPE_CHECKING:
    from fissile.components.builder.build_log import BuildLog
    from fissile.components.builder.runner import Order, Runner
    from fissile.components.controller.access.grants import Authorizer, Grant, Need
    from fissile.executor.backends.protocol import Backend, Ended, Found, Template, Workload
    from fissile.executor.backends.site import Site
    from fissile.executor.scaling.strategy import Strategy
    from fissile.executor.specialization import InstanceLost, Loader, LoadFailed, Specialization
    from fissile.fetcher.cache import CodeCache
    from fissile.model.plans import Code, Revision
    from fissile.model.resources.environment import Environment
    from fissile.triggers.brokers.options import Options
    from fissile.triggers.brokers.protocol import (
        Broker,
        BrokerError,
        Message,
        Sink,
        Source,
        Subscription,
    )
else:
    # Hidden from type checkers, which would otherwise accept any name.
    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)


__all__ = [
    "Authorizer",
    "Backend",
    "Broker",
    "BrokerError",
    "BuildLog",
    "Code",
    "CodeCache",
    "Conflict",
    "Ended",
    "Environment",
    "FissileError",
    "Forbidden",
    "Found",
    "Full",
    "Grant",
    "InstanceLost",
    "Invalid",
    "LoadFailed",
    "Loader",
    "Message",
    "Need",
    "NotFound",
    "Options",
    "Order",
    "Revision",
    "Runner",
    "Sink",
    "Site",
    "Source",
    "Specialization",
    "Strategy",
    "Subscription",
    "Template",
    "TooLarge",
    "Unavailable",
    "Workload",
]
