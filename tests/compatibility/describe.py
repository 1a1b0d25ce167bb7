"""Reads the whole surface of the `fissile` that this process imports."""

import tempfile
from pathlib import Path

from fissile.testing import Platform
from tests.compatibility import declared, served, surface
from tests.compatibility.python_names import public_names, python_facts


def describe(recorded_names=()):
    """A recorded Python name counts wherever it is defined now, as long as it imports."""
    sections = {
        "chart values": declared.chart_values(),
        "commands": declared.commands(),
        "custom resources": declared.custom_resources(),
        "events": declared.event_fields(),
        "packaging": declared.packaging(),
        "python": python_facts({*public_names(), *recorded_names}),
        "settings": declared.settings(),
        "spec files": declared.spec_files(),
    }
    with tempfile.TemporaryDirectory() as folder, Platform(Path(folder), env=served.ENV) as up:
        sections |= {
            "api": served.api_routes(up),
            "manifests": served.manifests(up),
            "metrics": served.metrics(up),
            "router": served.router_routes(up),
            "streams": served.streams(up),
        }
        return {name: surface.collect(facts) for name, facts in sections.items()}


if __name__ == "__main__":
    print(surface.dump(describe()), end="")
