"""Changes that carry code. They go to the server, or with --spec and --dry into manifests."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.checksums import check_checksum
from fissile.cli.code import code_patch
from fissile.cli.resources import new_uuid
from fissile.client.documents import Json, dig
from fissile.model.errors import Conflict, Invalid, NotFound


def package_name(function: str) -> str:
    return f"{function[:26]}-{new_uuid()}"


def users_by_package(functions: Sequence[Json]) -> Counter[tuple[str, str]]:
    """How many functions use each package, by its namespace and name."""
    return Counter(
        (function["metadata"]["namespace"], dig(function, "spec.package.packageref.name"))
        for function in functions
    )


def check_not_shared(call: Call, package: str) -> None:
    if call["force"]:
        return
    if users_by_package(call.client.all("Function"))[call.namespace, package] > 1:
        raise Conflict("package is used by multiple functions, use --force to force update")


class PackageChanges:
    def __init__(self, call: Call, *, to_spec: bool = False) -> None:
        # Imported here, because zipfile and tarfile would slow every command of the group.
        from fissile.client.changes import Changes

        self._call = call
        self.to_spec = to_spec
        self._changes = Changes()
        self._upload_specs: list[Json] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._changes.__exit__()

    @property
    def items(self) -> list[Json]:
        return self._changes.items

    def add(self, resource: Json, mode: Literal["create", "patch"]) -> None:
        is_local_file = resource["kind"] == "Package" and "://" not in (self._call["code"] or "://")
        self._changes.add(resource, mode, self._call["code"] if is_local_file else "")

    def patch(self, package: Json, metadata: Json | None = None) -> bool:
        """Adds what the flags change in a package, and says whether its spec changes."""
        spec = code_patch(self._call, self.attach, package)
        if self._call["env"] not in (None, package["spec"]["environment"]["name"]):
            spec["environment"] = {"name": self._call["env"]}
        if spec and dig(package, "spec.source"):
            # With no deployment, the source is built again.
            spec.setdefault("deployment", None)
        if spec or metadata:
            metadata = (metadata or {}) | {"name": package["metadata"]["name"]}
            self.add({"kind": "Package", "metadata": metadata, "spec": spec}, "patch")
        return bool(spec)

    def attach(self, patterns: Sequence[str], *, single: bool, checksum: str | None) -> Json:
        from fissile.client import packing

        path = Path(patterns[0])
        if single and not path.exists():
            raise NotFound(f"no file {patterns[0]!r} in {Path.cwd()}")
        packed = packing.copy(path) if single and not path.is_dir() else packing.pack(patterns)
        archive = self._changes.attach(packed)
        if packed.size == 0:
            raise Invalid(f"{path} is empty")
        check_checksum(", ".join(patterns), packed.sha256, checksum)
        if not self.to_spec:
            return archive
        from fissile.specs.writing import SPEC_PREFIX, upload_spec

        self._upload_specs.append(upload_spec(patterns, Path(self._call["specdir"])))
        return {"type": "url", "url": SPEC_PREFIX + self._upload_specs[-1]["name"]}

    def environment_of(self, package: str) -> str:
        if self.to_spec:
            from fissile.cli.saving import environment_in_specs

            return environment_in_specs(self._call, package)
        return str(self._call.client.get("Package", package)["spec"]["environment"]["name"])

    def finish(self) -> bool:
        """Whether the changes went to the server."""
        if self.to_spec:
            from fissile.cli.saving import save

            save(self._call, [*self._upload_specs, *(item["resource"] for item in self.items)])
            return False
        self._changes.apply(self._call.client, progress=terminal.ProgressBar())
        return True
