"""`fissile version`"""

from fissile import __version__
from fissile.cli.call import Call
from fissile.cli.flags import OUTPUT, SWITCH, Flag
from fissile.cli.groups import command
from fissile.cli.output import print_document
from fissile.client.documents import Json
from fissile.model.errors import FissileError


def _build(release: str) -> Json:
    # Under Fission's keys, which scripts read.
    return {"fission/core": {"BuildDate": "", "GitCommit": "", "Version": release}}


@command(
    "version",
    Flag("--client-only", "Do not ask the server.", SWITCH),
    OUTPUT,
    example="version --client-only",
)
def version(call: Call) -> None:
    """Show the release of this command, and of the server."""
    versions = {"client": _build(__version__)}
    if not call["client-only"]:
        try:
            versions["server"] = _build(call.client.status()["version"])
        except FissileError as error:
            call.warn(str(error))
    print_document("json" if call["output"] == "json" else "yaml", versions)
