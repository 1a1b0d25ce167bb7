"""`fissile secret` and `fissile configmap`"""

import base64
import os
from collections.abc import Iterator
from pathlib import Path

from fissile.cli.call import Call
from fissile.cli.columns import keys_of
from fissile.cli.env_files import read_dotenv, read_env_file
from fissile.cli.flags import META, NAME, NO_CHECK, PAIR, PATH, SWITCH, Flag, Value
from fissile.cli.resources import SPEC, ResourceGroup
from fissile.client.documents import Json
from fissile.model.errors import Conflict, Invalid, NotFound, TooLarge

SIZE_LIMIT = 1024 * 1024

_ENTRIES = (
    Flag("--from-literal", "An entry.", PAIR, repeat=True),
    Flag(
        "--from-file",
        "An entry with a file's exact bytes, or one for each file in a folder.",
        Value("[KEY=]PATH"),
        repeat=True,
    ),
    Flag(
        "--from-env-file",
        "An entry for each KEY=VALUE line of a file, as kubectl reads it.",
        PATH,
        repeat=True,
    ),
    Flag(
        "--from-dotenv",
        "An entry for each variable of a .env file, as python-dotenv reads it.",
        PATH,
        repeat=True,
    ),
)
_REMOVE = Flag("--remove", "Remove this entry.", Value("KEY"), repeat=True)
_PRUNE = Flag("--prune", "Remove the entries that are not given.", SWITCH)


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(SIZE_LIMIT + 1)
    if len(content) > SIZE_LIMIT:
        raise TooLarge(f"{path} is over {SIZE_LIMIT >> 20} MiB; put it into the function's package")
    return content


def _given_entries(call: Call) -> Iterator[tuple[str, bytes]]:
    for key, value in call["from-literal"]:
        yield key, os.fsencode(value)
    for text in call["from-file"]:
        key, equals, named = text.partition("=")
        if equals and not Path(text).exists():
            yield key, _read(Path(named))
        elif (path := Path(text)).is_dir():
            yield from ((one.name, _read(one)) for one in sorted(path.iterdir()) if one.is_file())
        else:
            yield path.name, _read(path)
    for flag, read in (("from-env-file", read_env_file), ("from-dotenv", read_dotenv)):
        for name in call[flag]:
            yield from ((key, os.fsencode(value)) for key, value in read(name, call.warn))


def _patch(call: Call, kind: str, removed: tuple[str, ...] = ()) -> Json:
    entries: dict[str, bytes | None] = dict.fromkeys(removed)
    for key, content in _given_entries(call):
        if key in entries:
            raise Invalid(f"the key {key!r} is given twice")
        entries[key] = content
    if not entries:
        return {}
    encoded = {
        key: None if content is None else base64.b64encode(content).decode()
        for key, content in entries.items()
    }
    if kind == "Secret":
        return {"data": encoded}
    texts = {key: _as_text(content) for key, content in entries.items()}
    binary = {key: encoded[key] if text is None else None for key, text in texts.items()}
    return {"data": texts, "binaryData": binary}


def _as_text(content: bytes | None) -> str | None:
    try:
        return None if content is None else content.decode()
    except UnicodeDecodeError:
        return None


def _declare(kind: str, summary: str, sample: str, entry: str) -> ResourceGroup:
    noun = kind.lower()
    flags = f"--name {sample} --from-literal {entry}"
    group = ResourceGroup(noun, kind, noun, summary, example=f"{noun} create {flags}")

    @group.action("create", NAME, *_ENTRIES, *META, *SPEC, example=group.example)
    def create(call: Call) -> None:
        """Create one. A function that names it reads each entry as a file."""
        if kind == "Secret" and call["spec"]:
            call.warn("the file holds the secret's values; keep it out of version control")
        group.create(call, _patch(call, kind))

    @group.action(
        "update", NAME, *_ENTRIES, _REMOVE, *META, NO_CHECK, example=f"{noun} update {flags}"
    )
    def update(call: Call) -> None:
        """Change the entries that the flags name. A function's next call sees them."""
        if call["remove"]:
            keys = keys_of(call.client.get(kind, call["name"]))
            if absent := [key for key in call["remove"] if key not in keys]:
                raise NotFound(f"{noun} '{call['name']}' has no key {absent[0]!r}")
        group.update(call, call.fields() | _patch(call, kind, call["remove"]))

    @group.action(
        "apply", NAME, *_ENTRIES, _PRUNE, *META, NO_CHECK, example=f"{noun} apply {flags}"
    )
    def apply(call: Call) -> None:
        """Create one, or update it if it exists."""
        patch = _patch(call, kind)
        if not patch:
            raise Invalid(f"no entry is given; use {', '.join(flag.name for flag in _ENTRIES)}")
        try:
            group.create(call, patch)
        except Conflict:
            if call["prune"]:
                old = dict.fromkeys(keys_of(call.client.get(kind, call["name"])))
                patch = {field: old | entries for field, entries in patch.items()}
            group.update(call, call.fields() | patch)

    group.add_list()
    group.add_get(sample)
    group.add_delete(sample)
    return group


secret = _declare(
    "Secret", "Passwords and keys. Their values are never shown.", "db", "password=s3cret"
)
configmap = _declare("ConfigMap", "Settings that functions read.", "shop", "currency=EUR")
