"""The flags that name a package's code, and the archives that they become."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from fissile.cli.call import Call
from fissile.cli.flags import PATH, SWITCH, Flag, Value
from fissile.client.documents import Json, dig
from fissile.model.errors import Invalid

# A merge patch would keep what another kind of archive had set.
_NO_ARCHIVE = dict.fromkeys(("literal", "url", "oci", "checksum", "ref", "subpath"))


def _sha256(text: str) -> str:
    digest = text.lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise Invalid(f"{text[:80]!r} is not a SHA-256 of 64 hex digits")
    return digest


SHA256 = Value("SHA256", _sha256)
CODE = (
    Flag("--code", "One file of code, or its URL.", PATH),
    Flag(
        "--sourcearchive --source --src",
        "What to build from: a file, glob, folder, zip, tarball or URL.",
        PATH,
        repeat=True,
    ),
    Flag("--deployarchive --deploy", "The same, for what runs with no build.", PATH, repeat=True),
    Flag("--srcchecksum", "The SHA-256 that --src must have.", SHA256),
    Flag("--deploychecksum", "The SHA-256 that --deploy or --code must have.", SHA256),
    Flag("--insecure", "Do not download a URL here to find or check its SHA-256.", SWITCH),
    Flag("--git", "A Git repository for the server to clone and build.", Value("URL")),
    Flag("--git-ref", "Its branch, tag or commit.", Value("REF")),
    Flag("--git-subpath", "The folder in it that holds the function.", PATH),
    Flag("--oci", "", refused="give the code with --code, --src, --deploy or --git"),
    Flag("--buildcmd", "The build's command, in place of the environment's.", Value("COMMAND")),
)
CODE_KEYS = tuple(flag.key for flag in CODE)
_ORIGINS = ("code", "sourcearchive", "deployarchive", "git")


class Attach(Protocol):
    """Returns the archive that a package names local files by."""

    def __call__(self, patterns: Sequence[str], *, single: bool, checksum: str | None) -> Json: ...


def has_code(call: Call) -> bool:
    return bool(call.given(*_ORIGINS))


def need_code(call: Call) -> None:
    if not has_code(call):
        raise Invalid("need --code or --sourcearchive or --deployarchive or --git argument")


def code_patch(call: Call, attach: Attach, current: Json | None = None) -> Json:
    """What the flags change in a package's spec. `current` is the package as it is now."""
    call.at_most_one("git", "sourcearchive")
    if call.given("code") and call.given("deployarchive"):
        call.warn("--deployarchive is ignored, because --code is given")
    deployed = [call["code"]] if call.given("code") else call["deployarchive"]
    spec: Json = {}
    for field, patterns, checksum in (
        ("source", call["sourcearchive"], "srcchecksum"),
        ("deployment", deployed, "deploychecksum"),
    ):
        if patterns:
            single = field == "deployment" and bool(call.given("code"))
            spec[field] = _NO_ARCHIVE | _archive(call, attach, patterns, single, call[checksum])
        elif call[checksum]:
            raise Invalid(f"--{checksum} needs the archive that it is for")
    if call.given("git"):
        spec["source"] = _NO_ARCHIVE | {"type": "git", "url": _repository(call["git"])}
    for key in ("ref", "subpath"):
        if call.given(f"git-{key}"):
            if (dig(spec, "source.type") or dig(current, "spec.source.type")) != "git":
                raise Invalid(f"--git-{key} needs --git")
            spec.setdefault("source", {})[key] = call[f"git-{key}"] or None
    if call.given("buildcmd"):
        spec["buildcmd"] = call["buildcmd"] or None
    if "deployment" in spec:
        # An old source would be built again one day, over this code.
        spec.setdefault("source", None)
    elif "source" in spec:
        spec["deployment"] = None
    return spec


def _archive(
    call: Call, attach: Attach, patterns: Sequence[str], single: bool, checksum: str | None
) -> Json:
    if "" in patterns:
        raise Invalid("the path of the code is empty")
    urls = [one for one in patterns if re.match("(https?|fissile)://", one)]
    if not urls:
        return attach(patterns, single=single, checksum=checksum)
    if len(patterns) > 1:
        raise Invalid("a URL cannot be mixed with other files or URLs in one archive")
    if not call["insecure"] and urls[0].startswith("http"):
        from fissile.cli.downloads import checksum_of_url

        checksum = checksum_of_url(call, urls[0], checksum)
    pinned = {"checksum": {"type": "sha256", "sum": checksum}} if checksum else {}
    return {"type": "url", "url": urls[0], **pinned}


def _repository(url: str) -> str:
    """The server does not share this command's working folder."""
    return str(Path(url).resolve()) if url and Path(url).is_dir() else url
