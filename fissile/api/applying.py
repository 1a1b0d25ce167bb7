"""Applies manifests for a program, which gets errors raised and warnings logged."""

import json
import logging
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fissile.api.answers import Change
from fissile.apps.compiling import compiled
from fissile.apps.deploying import deploy
from fissile.apps.project import find
from fissile.client import Client
from fissile.client.changes import Changes
from fissile.client.documents import Json, dig
from fissile.model.errors import FissileError
from fissile.model.names import check_name
from fissile.specs import applying
from fissile.specs.folder import read_folder
from fissile.specs.manifests import Key, Manifests

log = logging.getLogger("fissile.api")

_POLL_INTERVAL = 0.1


def apply_resources(client: Client, resources: Iterable[Mapping[str, Any]]) -> list[Change]:
    manifests = Manifests(client.namespace)
    for index, resource in enumerate(resources):
        text = json.dumps(dict(resource), ensure_ascii=False)
        manifests.read(text, f"resources[{index}]", Path())
    return _send(client, manifests)


def apply_folder(client: Client, folder: str | os.PathLike[str], delete: bool) -> list[Change]:
    manifests = read_folder(Path(folder), client.namespace)
    patch, to_delete = applying.prepare(manifests, applying.read_live(client), delete=delete)
    return _send(client, manifests, patch, to_delete)


def deploy_app(client: Client, path: str | os.PathLike[str], stage: str) -> str:
    client = client.within(check_name(stage, "stage")) if stage else client
    with compiled(find(Path(path)), client.namespace, stage, log.info) as app:
        deploy(client.warning_to(log.warning), app)
    for warning in app.manifests.warnings:
        log.warning(warning)
    return f"{client.router_address()}/{stage}".rstrip("/")


def _send(
    client: Client, manifests: Manifests, patch: Json | None = None, to_delete: Iterable[Key] = ()
) -> list[Change]:
    with Changes() as changes:
        applying.add_manifests(changes, manifests, patch)
        for warning in manifests.warnings:
            log.warning(warning)
        manifests.raise_errors()
        for key in to_delete:
            changes.delete(*key)
        outcomes = applying.commit(client.warning_to(log.warning), changes, manifests)
    for namespace, name in applying.packages_of(client, manifests, outcomes):
        _await_build(client.within(namespace), name)
    return [Change(*key, result) for key, result in outcomes]


def _await_build(client: Client, name: str) -> None:
    def status() -> str:
        return str(dig(client.get("Package", name), "status.buildstatus"))

    while (found := status()) in ("pending", "running"):
        time.sleep(_POLL_INTERVAL)
    if found == "failed":
        output = b"".join(client.build_log(name)).decode(errors="backslashreplace")
        raise FissileError(f"the build of package {name!r} failed:\n{output}")
    if found == "succeeded":
        client.wait_for_rollout(name)
