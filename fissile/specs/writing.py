"""Writes manifests."""

import os
import random
import re
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from fissile.client.documents import Json
from fissile.model.errors import Invalid

SPEC_PREFIX = "archive://"
CONFIG_KIND = "DeploymentConfig"
UPLOAD_KIND = "ArchiveUploadSpec"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    # Double quotes escape what a terminal would act on.
    is_plain = text.replace("\n", "").isprintable()
    style = ("|" if "\n" in text else None) if is_plain else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=2**20)


def kubify(text: str) -> str:
    """Any text as a legal name."""
    name = re.sub("[^-a-z0-9]", "-", text.lower())
    return re.sub("^[^a-z]+", "", name)[:63].rstrip("-") or "default"


def made_up_name(text: str) -> str:
    suffix = "".join(random.choices(string.ascii_lowercase + string.digits, k=4))
    return f"{kubify(text)[:58]}-{suffix}"


def root_of(folder: Path) -> Path:
    """What a spec folder's paths are relative to: its parent."""
    return Path(os.path.abspath(folder)).parent  # noqa: PTH100 - A link keeps its own place.


def upload_spec(patterns: Sequence[str], folder: Path) -> Json:
    """An ArchiveUploadSpec for patterns that are relative to the working folder."""
    root = root_of(folder)
    include = [os.path.relpath(pattern, root) for pattern in patterns]
    for pattern, inner in zip(patterns, include, strict=True):
        if Path(inner).parts[:1] == ("..",):
            raise Invalid(f"{pattern} is outside {root}, which holds the specs; move it there")
    return {"kind": UPLOAD_KIND, "name": made_up_name(include[0]), "include": include}
