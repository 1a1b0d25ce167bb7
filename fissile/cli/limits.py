"""The flags for processor and memory, which environments and functions share."""

from fissile.cli.call import Call
from fissile.cli.flags import COUNT, Flag
from fissile.client.documents import Json, dig, put
from fissile.model.errors import Invalid

_UNITS = {"cpu": "m", "memory": "Mi"}

LIMITS = (
    Flag("--mincpu", "The CPU request of an instance, in millicores.", COUNT),
    Flag("--maxcpu", "The CPU limit of an instance, in millicores.", COUNT),
    Flag("--minmemory", "The memory request of an instance, in MiB.", COUNT),
    Flag("--maxmemory", "The memory limit of an instance, in MiB.", COUNT),
)


def add_limits(call: Call, patch: Json, current: Json | None = None) -> None:
    """A minimum with no maximum is both. Zero clears."""
    for resource, unit in _UNITS.items():
        least, most = call[f"min{resource}"], call[f"max{resource}"]
        if most is None and not dig(current, f"spec.resources.limits.{resource}"):
            most = least
        if least and most and least > most:
            raise Invalid(
                f"--min{resource} ({least}) can not be greater than --max{resource} ({most})"
            )
        for end, amount in (("requests", least), ("limits", most)):
            if amount is not None:
                put(
                    patch, f"spec.resources.{end}.{resource}", f"{amount}{unit}" if amount else None
                )
