"""A dependency layer: a folder laid out like a virtual environment, without the interpreter."""

import os
import shutil
from pathlib import Path

# Holds the Python that a layer, or code with its dependencies beside it, needs: `3.12`.
PYTHON_FILE = ".fissile-python"
# Holds, as JSON, the source's files and folders that were installed: true for an editable one.
LOCAL_FILE = ".fissile-local"


def merge_layer(layer: Path, project: Path) -> None:
    """Puts the packages beside the source, as `pip install -t` does. The source's own files win."""
    for packages in layer.glob("lib/*/site-packages"):
        _merge(packages, project)
    for entry in layer.iterdir():
        if entry.name not in ("lib", LOCAL_FILE):
            _merge(entry, project / entry.name)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def _merge(source: Path, target: Path) -> None:
    if not source.is_dir():
        if not os.path.lexists(target):
            link_or_copy(source, target)
    elif not os.path.lexists(target):
        shutil.copytree(source, target, symlinks=True, copy_function=link_or_copy)
    elif target.is_dir():
        for entry in source.iterdir():
            # Only namespace packages are shared.
            if not (target / entry.name / "__init__.py").exists():
                _merge(entry, target / entry.name)
