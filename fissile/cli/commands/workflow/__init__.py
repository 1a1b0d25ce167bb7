"""`fissile workflow`"""

from fissile.cli.commands.workflow import runs
from fissile.cli.commands.workflow.definitions import group

group.add(runs.run)
group.add_command(runs.group)

__all__ = ["group"]
