"""`fissile fn`"""

from fissile.cli.commands.function import (
    calling,
    containers,
    dead_letters,
    editing,
    invocations,
    logs,
    state,
    tools,
    versions,
    viewing,
)
from fissile.cli.resources import ResourceGroup

group = ResourceGroup(
    "function",
    "Function",
    "function",
    "Create, call and inspect functions.",
    example="fn create --name hello --env python --code hello.py --url /hello",
)

for _command in (
    editing.create,
    editing.update,
    containers.run_container,
    containers.update_container,
    calling.test,
    calling.result,
    viewing.get,
    viewing.getmeta,
    viewing.describe,
    viewing.pods,
    tools.tools,
    logs.logs,
    invocations.invocations,
    *versions.COMMANDS,
    dead_letters.group,
    state.group,
):
    group.add(_command)
group.add_list()
group.add_delete("hello")
group.add_wait("hello")

group.lacks("run-local runl", "`fissile up` runs every function on this machine")
