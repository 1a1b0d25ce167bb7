"""`fissile archive`"""

from dataclasses import replace
from pathlib import Path

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.checksums import check_checksum
from fissile.cli.code import SHA256
from fissile.cli.files import write_download
from fissile.cli.flags import IGNORE_NOT_FOUND, OUTPUT, PATH, Flag
from fissile.cli.groups import Group
from fissile.cli.output import Columns, age, print_document, print_table, size
from fissile.client.archives import STORE_PREFIX
from fissile.model.errors import NotFound

group = Group("archive", "The store of large archives.", example="archive upload --name shop.zip")

_ID = Flag(
    "--id",
    "Its SHA-256.",
    replace(SHA256, parse=lambda text: SHA256.parse(text.removeprefix(STORE_PREFIX))),
    required=True,
    positional=True,
)


@group.action(
    "upload",
    Flag("--name", "The file.", PATH, required=True, positional=True),
    Flag("--checksum", "The SHA-256 that it must have.", SHA256),
    example=group.example,
)
def upload(call: Call) -> None:
    """Store a file. It is collected in time, unless a package refers to it."""
    from fissile.client import packing

    with packing.copy(Path(call["name"])) as packed:
        check_checksum(call["name"], packed.sha256, call["checksum"])
        if not call.client.archives.has(packed.sha256):
            call.client.archives.upload(packed.file, packed.sha256, terminal.ProgressBar())
    terminal.say(f"File successfully uploaded with ID: {packed.sha256}")


@group.action("list ls", OUTPUT, example="archive list -o wide")
def list_all(call: Call) -> None:
    """List the stored archives."""
    archives = call.client.archives.all()
    wide: Columns = {"SIZE": lambda one: size(one["size"]), "AGE": lambda one: age(one["modified"])}
    if not print_document(call["output"], archives):
        print_table({"ARCHIVES": "id", **(wide if call["output"] == "wide" else {})}, archives)


@group.action(
    "download",
    _ID,
    Flag("--output -o", "The file to write: its id unless given. - is standard output.", PATH),
    example="archive download --id SHA256 --output shop.zip",
)
def download(call: Call) -> None:
    """Download an archive."""
    destination = call["output"] or call["id"]
    write_download(call.client.archives.download(call["id"]), destination)
    if destination != "-":
        terminal.say(f"File download complete. File name: {destination}")


@group.action("get-url", _ID, example="archive get-url --id SHA256")
def get_url(call: Call) -> None:
    """Print the URL that a package names an archive by, as with --deploy."""
    if not call.client.archives.has(call["id"]):
        raise NotFound(f"no archive {call['id']}; see `fissile archive list`")
    terminal.say(f"URL: {STORE_PREFIX}{call['id']}")


@group.action("delete", _ID, IGNORE_NOT_FOUND, example="archive delete --id SHA256")
def delete(call: Call) -> None:
    """Delete an archive that no package refers to."""
    try:
        call.client.archives.delete(call["id"])
    except NotFound:
        if not call["ignorenotfound"]:
            raise
    else:
        terminal.say(f"Deleted archive with id: {call['id']}")
