"""A spec folder on disk: makes one, finds its files, and reads them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from fissile.client.globs import composed
from fissile.model.errors import Conflict, FissileError, Invalid, NotFound
from fissile.specs.manifests import Manifests
from fissile.specs.text import read_text
from fissile.specs.writing import CONFIG_KIND, root_of, to_yaml

CONFIG_FILE = "fission-deployment-config.yaml"

_README = f"""\
These YAML files declare functions, and all that they need, for Fissile.

    fissile fn create --spec ...    adds to them, as the other create commands do
    fissile spec validate           checks them
    fissile spec apply --wait       makes the server match them

Paths in an ArchiveUploadSpec are relative to the parent of this folder. Keep the uid in
{CONFIG_FILE}: it marks the live objects that belong to these files.
"""


def initialise(folder: Path, name: str, uid: str) -> None:
    if (folder / CONFIG_FILE).exists():
        raise Conflict(f"{folder / CONFIG_FILE} already exists, and its uid must stay as it is")
    folder.mkdir(parents=True, exist_ok=True)
    config = {"apiVersion": "fission.io/v1", "kind": CONFIG_KIND, "name": name, "uid": uid}
    (folder / CONFIG_FILE).write_text(to_yaml(config), encoding="utf-8")
    if not (folder / "README").exists():
        (folder / "README").write_text(_README, encoding="utf-8")


def ignoring(patterns: Iterable[str], base: Path) -> Callable[[Path], bool]:
    """Whether a path under `base` is matched by patterns in the syntax of .gitignore."""
    try:
        rules = GitIgnoreSpec.from_lines(map(composed, patterns))
    except (ValueError, re.error) as error:
        raise Invalid(f"a pattern is not in the syntax of .gitignore: {error}") from None
    if not rules.patterns:
        return lambda path: False
    return lambda path: rules.match_file(
        composed(os.path.relpath(path, base)) + ("/" if path.is_dir() else "")
    )


def yaml_files(
    folder: Path,
    ignored: Callable[[Path], bool] = lambda path: False,
    seen: set[Path] | None = None,
) -> Iterator[Path]:
    seen = set() if seen is None else seen
    for path in sorted(folder.iterdir()):
        real = Path(os.path.realpath(path))
        # macOS leaves `._name` beside a file on a foreign disk, and Emacs locks one as `.#name`.
        if real in seen or path.name.startswith(("._", ".#")) or ignored(path):
            continue
        if path.is_dir():
            seen.add(real)
            yield from yaml_files(path, ignored, seen)
        elif path.suffix.lower() in (".yaml", ".yml"):
            seen.add(real)
            yield path


def read_files(manifests: Manifests, files: Iterable[Path], root: Path) -> None:
    for path in files:
        try:
            manifests.read(read_text(path, manifests.warnings.append), str(path), root)
        except OSError as error:
            manifests.errors.append(f"{path}: {str(error.strerror).lower()}")
        except FissileError as error:
            manifests.errors.append(str(error))


def read_folder(
    folder: Path,
    namespace: str = "default",
    *,
    ignore_file: str = ".specignore",
    force_namespace: bool = False,
) -> Manifests:
    """What is wrong inside the folder is collected in the result's `errors`."""
    if not folder.is_dir():
        raise NotFound(f"no spec folder {folder}; run `fissile spec init`, or give --specdir")
    manifests = Manifests(namespace, force_namespace, skip_unknown_kinds=True)
    patterns = ""
    if (folder / ignore_file).is_file():
        patterns = read_text(folder / ignore_file, manifests.warnings.append)
    elif ignore_file != ".specignore":
        raise NotFound(f"no file {folder / ignore_file}")
    files = yaml_files(folder, ignoring(patterns.split("\n"), folder))
    read_files(manifests, files, root_of(folder))
    if manifests.deployment is None and not manifests.errors:
        manifests.errors.append(f"{folder} has no {CONFIG_KIND}; run `fissile spec init`")
    return manifests
