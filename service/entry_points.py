"""Finds what other packages offer by entry point."""

from typing import Any

from fissile.model.errors import Invalid


def load(group: str, name: str, setting: str) -> Any:
    """Reads every installed package's metadata, so call it only once `setting` names a plug-in."""
    from importlib.metadata import entry_points

    offered = entry_points(group=group)
    if name not in offered.names:
        raise Invalid(
            f"{setting} is {name!r}, but no installed package offers that in {group} (on offer: "
            f"{', '.join(sorted(offered.names)) or 'nothing'}); install it, or unset {setting}"
        )
    try:
        return offered[name].load()
    except Exception as error:
        raise Invalid(
            f"{setting} is {name!r}, but {offered[name].value} does not load: "
            f"{type(error).__name__}: {error}; mend its package, or unset {setting}"
        ) from error
