"""Shows packages' builds, and waits for them."""

import re
import time
from collections.abc import Container, Iterable
from contextlib import suppress

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.output import print_conditions, print_details
from fissile.client.documents import Json, dig
from fissile.model.errors import FissileError, NotFound

_POLL_INTERVAL = 0.2
_RULE = "------"
_WARNING = re.compile(r"^Warning: (.*)", re.MULTILINE)


def print_package(call: Call, package: Json) -> None:
    name, deployment = package["metadata"]["name"], dig(package, "spec.deployment", {})
    print_details(
        {
            "Name": name,
            "Environment": dig(package, "spec.environment.name"),
            "Status": dig(package, "status.buildstatus"),
            "Commit": dig(package, "status.commit"),
            "Deployment": "inline" if "literal" in deployment else _without_login(deployment),
        }
    )
    print_conditions(package)
    log = _log_of(call, package["metadata"]["namespace"], name)
    terminal.say("Build Logs:")
    if log:
        terminal.say(log.rstrip("\n"))


def _log_of(call: Call, namespace: str, name: str) -> str:
    return b"".join(call.client.within(namespace).build_log(name)).decode(errors="backslashreplace")


def _without_login(archive: Json) -> str:
    return re.sub("//[^/]*@", "//", archive.get("url", "")).partition("?")[0]


def _read(call: Call, keys: set[tuple[str, str]]) -> dict[tuple[str, str], Json]:
    if len(keys) == 1:
        ((namespace, name),) = keys
        with suppress(NotFound):
            return {(namespace, name): call.client.within(namespace).get("Package", name)}
    return {
        (package["metadata"]["namespace"], package["metadata"]["name"]): package
        for namespace in {namespace for namespace, _ in keys}
        for package in call.client.within(namespace).all("Package")
    }


def wait_for_builds(
    call: Call,
    packages: Iterable[tuple[str, str]],
    written: Container[tuple[str, str]] | None = None,
    *,
    brief: bool = False,
) -> None:
    """Prints each build as it ends, and fails if one did, or a function cannot load its result.

    Packages go by namespace and name. A build that had succeeded already is printed only if its
    package is among `written`. With `brief`, one that succeeds shows only its warnings.
    """
    waiting, waited, failed = set(packages), False, []
    built: list[tuple[str, str]] = []
    while waiting:
        live = _read(call, waiting)
        for key in sorted(waiting):
            if key not in live:
                raise FissileError(f"package '{key[1]}' was deleted before its build ended")
            status = dig(live[key], "status.buildstatus")
            if status in ("pending", "running"):
                continue
            waiting.remove(key)
            is_news = status == "succeeded" and (waited or written is None or key in written)
            if is_news and brief:
                for warning in _WARNING.findall(_log_of(call, *key)):
                    call.warn(f"package '{key[1]}': {warning}")
            elif is_news or status == "failed":
                terminal.say(_RULE)
                print_package(call, live[key])
                terminal.say(_RULE)
            if status == "failed":
                failed.append(key[1])
            elif status == "succeeded":
                built.append(key)
        if waiting:
            if not waited:
                call.note(f"Waiting for builds: {', '.join(name for _, name in sorted(waiting))}")
            waited = True
            time.sleep(_POLL_INTERVAL)
    if failed:
        raise FissileError(f"the build failed, as its log shows: {', '.join(failed)}")
    for namespace, name in built:
        call.client.within(namespace).wait_for_rollout(name)
