"""Checks that what a spec folder's objects refer to is in the folder too."""

from collections.abc import Container, Iterator

from fissile.client.changes import archives_in
from fissile.client.documents import Json, dig
from fissile.specs.manifests import Key, Manifests, path_of
from fissile.specs.writing import SPEC_PREFIX

# These are often made once and shared, apart from any one folder.
_MAY_BE_ELSEWHERE = ("Environment", "Secret", "ConfigMap")


def _references(resource: Json) -> Iterator[tuple[str, str, str]]:
    """The field, kind and name of each."""
    starts_runs = dig(resource, "spec.functionref.type") == "workflow"
    for field, kind in (
        ("spec.environment.name", "Environment"),
        ("spec.package.packageref.name", "Package"),
        ("spec.functionref.name", "Workflow" if starts_runs else "Function"),
        ("spec.functionName", "Function"),
    ):
        # The server makes the package of a function that names its source itself.
        is_implied = kind == "Package" and dig(resource, "spec.package.source")
        if (name := dig(resource, field)) and not is_implied:
            yield field, kind, name
    for field, kind in (("spec.secrets", "Secret"), ("spec.configmaps", "ConfigMap")):
        for index, mount in enumerate(dig(resource, field, ())):
            yield f"{field}[{index}].name", kind, mount["name"]


def check_references(manifests: Manifests, live: Container[Key] = ()) -> None:
    used: set[Key] = set()
    archives: set[str] = set()
    for key, (document, resource) in manifests.resources.items():
        archives |= {archive.get("url", "") for _, archive in archives_in(resource)}
        for field, kind, name in _references(resource):
            used.add(target := Key(kind, key.namespace, name))
            if target in manifests.resources:
                continue
            message = (
                f"{key.kind} {key.name!r}: {field}: the specs have no {kind} {name!r} "
                f"in namespace {key.namespace!r}"
            )
            if kind not in _MAY_BE_ELSEWHERE:
                manifests.refuse(document, path_of(field), message)
            elif target not in live:
                manifests.warn(document, path_of(field), f"{message}; the server must have it")
    for key, (document, _) in manifests.resources.items():
        if key.kind == "Package" and key not in used:
            manifests.warn(document, (), f"Package {key.name!r} is used by no function")
    for name, upload in manifests.uploads.items():
        if SPEC_PREFIX + name not in archives:
            message = f"archive {name!r} is used by no package; name it as {SPEC_PREFIX}{name}"
            manifests.refuse(upload.document, ("name",), message)
