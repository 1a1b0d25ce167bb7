"""Brings a server in line with manifests."""

import copy
import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from fissile.client import Client, packing
from fissile.client.archives import Progress
from fissile.client.changes import Changes, archives_in
from fissile.client.documents import Json, dig, merged, put
from fissile.client.transport import Problem, problems_in
from fissile.model.errors import FissileError, Invalid
from fissile.model.kinds import COLLECTIONS
from fissile.model.resources.problems import format_path
from fissile.specs.folder import ignoring
from fissile.specs.manifests import Deployment, Key, Manifests, Upload, path_of
from fissile.specs.references import check_references
from fissile.specs.writing import SPEC_PREFIX

_NAME_ANNOTATION = "fission-name"
_UID_ANNOTATION = "fission-uid"

Live = Mapping[Key, Json]


class Outcome(NamedTuple):
    key: Key
    # created, updated, unchanged, deleted or absent.
    result: str


def read_live(client: Client) -> Live:
    return {
        Key.of(resource): resource
        for kind in COLLECTIONS
        # The server makes versions, and removes them with their function.
        if kind != "FunctionVersion"
        for resource in client.all(kind, all_namespaces=True)
    }


def owned_by(uid: str, live: Live) -> list[Key]:
    """Without the packages that the server keeps for functions that name their own source."""
    implied = {
        Key("Package", key.namespace, dig(resource, "spec.package.packageref.name"))
        for key, resource in live.items()
        if dig(resource, "spec.package.source")
    }
    return [key for key, one in live.items() if _owner(one) == uid and key not in implied]


def _owner(resource: Json) -> str | None:
    owner: str | None = dig(resource, "metadata.annotations", {}).get(_UID_ANNOTATION)
    return owner


def ownership(deployment: Deployment) -> Json:
    """A merge patch that marks an object as this deployment's."""
    annotations = {_NAME_ANNOTATION: deployment.name, _UID_ANNOTATION: deployment.uid}
    return {"metadata": {"annotations": annotations}}


def check_conflicts(manifests: Manifests, uid: str, live: Live) -> None:
    for key, (document, _) in manifests.resources.items():
        if key in live and _owner(live[key]) != uid:
            manifests.refuse(
                document,
                ("metadata", "name"),
                f"{key.kind}: '{key.name}/{key.namespace}' with different deploy uid already "
                "exists; rename it, or take it over with --allowconflicts",
            )


def prepare(
    manifests: Manifests,
    live: Live,
    *,
    validate: bool = True,
    take_over: bool = False,
    delete: bool = False,
    only_namespace: str = "",
) -> tuple[Json, list[Key]]:
    """Checks a spec folder against what is live. Returns its `ownership`, and what to delete."""
    manifests.raise_errors()
    deployment = manifests.deployment
    assert deployment, "a folder without one has an error"
    if validate:
        check_references(manifests, live)
    if not take_over:
        check_conflicts(manifests, deployment.uid, live)
    if only_namespace and (others := _named(manifests) - {only_namespace}):
        manifests.warnings.append(
            f"the objects that name a namespace go there ({', '.join(sorted(others))}); "
            f"--force-namespace puts them into {only_namespace}"
        )
    owned = deletable(manifests, owned_by(deployment.uid, live), only_namespace) if delete else []
    return ownership(deployment), last_first(key for key in owned if key not in manifests.resources)


def deletable(manifests: Manifests, keys: Collection[Key], only_namespace: str = "") -> list[Key]:
    """Those that this run may delete. One folder may be deployed to prod and to staging."""
    if only_namespace:
        return [key for key in keys if key.namespace == only_namespace]
    here = manifests.namespace
    spared = {key.namespace for key in keys} - _named(manifests) - {here}
    if here == "default":
        # Nobody chose a namespace, so only those with a copy of the folder are spared.
        spared &= {
            key.namespace for key in keys if key._replace(namespace=here) in manifests.resources
        }
    if spared:
        manifests.warnings.append(
            f"nothing is deleted in {', '.join(sorted(spared))}, where these specs were applied "
            "too; name a namespace with -n to delete there"
        )
    return [key for key in keys if key.namespace not in spared]


def _named(manifests: Manifests) -> set[str]:
    return {key.namespace for key in manifests.resources}


def last_first(keys: Iterable[Key]) -> list[Key]:
    """In an order in which they can be deleted."""
    return sorted(keys, key=lambda key: -list(COLLECTIONS).index(key.kind))


def add_manifests(changes: Changes, manifests: Manifests, patch: Json | None = None) -> None:
    """Adds each resource in order, with `patch` applied and its archives packed."""
    packed: dict[str, tuple[Json, str]] = {}
    for key, (document, written) in manifests.resources.items():
        resource, filename = merged(copy.deepcopy(written), patch or {}), ""
        for field, archive in list(archives_in(resource)):
            if not archive.get("url", "").startswith(SPEC_PREFIX):
                continue
            name, subject = archive["url"].removeprefix(SPEC_PREFIX), f"{key.kind} {key.name!r}"
            if name not in manifests.uploads:
                message = f"{subject}: {field}.url: no ArchiveUploadSpec is named {name!r}"
                manifests.refuse(document, path_of(f"{field}.url"), message)
                continue
            if name not in packed:
                packed[name] = _pack(changes, manifests, manifests.uploads[name])
            attached, lone_file = packed[name]
            if field.startswith("spec.files."):
                del archive["url"]
                archive |= attached | {"unpack": archive.get("unpack") or not lone_file}
            else:
                filename = lone_file
                put(resource, field, attached)
        changes.add(resource, filename=filename)


def _pack(changes: Changes, manifests: Manifests, upload: Upload) -> tuple[Json, str]:
    """The archive, and the name of its file if it is a lone file of code."""
    unmatched: list[str] = []
    subject = f"archive {upload.name!r}"
    try:
        excluded = ignoring(upload.exclude, upload.root)
    except Invalid as error:
        manifests.refuse(upload.document, ("exclude",), f"{subject}: exclude: {error}")
        return {}, ""
    try:
        packed = packing.pack(
            upload.include,
            upload.root,
            as_is=lambda path: True,
            excluded=excluded,
            on_unmatched=unmatched.append,
        )
    except (FissileError, OSError) as error:
        cause = f": include: {error}"
        if len(unmatched) == len(upload.include):
            cause = f" is empty: include: nothing in {upload.root} matches {', '.join(unmatched)}"
        manifests.refuse(upload.document, ("include",), subject + cause)
        return {}, ""
    for pattern in unmatched:
        path = ("include", upload.include.index(pattern))
        manifests.warn(upload.document, path, f"{subject}: nothing matches {pattern}")
    filename = os.path.relpath(packed.origin) if packed.origin else ""
    if packed.size == 0:
        manifests.refuse(upload.document, ("include",), f"{subject} is empty, as {filename} is")
    return changes.attach(packed), filename


def commit(
    client: Client,
    changes: Changes,
    manifests: Manifests,
    *,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> list[Outcome]:
    """Sends changes from `add_manifests`. A refusal is traced back to its file and line."""
    try:
        answer = changes.apply(client, dry_run=dry_run, progress=progress)
    except FissileError as error:
        _locate(manifests, problems_in(error))
        raise
    return [
        Outcome(Key(one["kind"], one["namespace"], one["name"]), one["result"])
        for one in (*answer["items"], *answer["delete"])
    ]


def packages_of(
    client: Client, manifests: Manifests, outcomes: Iterable[Outcome]
) -> dict[tuple[str, str], str]:
    """The packages that were applied, by namespace and name, each with its result."""
    packages: dict[tuple[str, str], str] = {}
    for key, result in outcomes:
        resource = manifests.resources[key].resource if key in manifests.resources else None
        if resource and key.kind == "Package":
            packages[key.namespace, key.name] = result
        elif dig(resource, "spec.package.source"):
            function = client.within(key.namespace).get("Function", key.name)
            packages[key.namespace, dig(function, "spec.package.packageref.name")] = result
    return packages


def _locate(manifests: Manifests, problems: Iterable[Problem]) -> None:
    ordered = list(manifests.resources.items())
    for item, path, message in problems:
        if item is not None:
            key, (document, _) = ordered[item]
            field = f"{format_path(path)}: " if path else ""
            manifests.refuse(document, path, f"{key.kind} {key.name!r}: {field}{message}")
    manifests.raise_errors()
