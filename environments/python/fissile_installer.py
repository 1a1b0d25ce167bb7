"""Installs a project's dependencies with uv, and leaves them as a layer."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from fissile_layers import LOCAL_FILE, PYTHON_FILE
from fissile_manifests import SCRIPT, Manifest

# As in fissile_runtime/virtualenv.py, which reads them.
_EDITABLE = ".fissile-editable"
_PROJECT = b"/@fissile-project@"

_SETTINGS = {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_PROGRESS": "1", "UV_LINK_MODE": "copy"}
# The variable of uv for each setting of pip's, and what separates its values.
_FROM_PIP = {
    "index-url": ("UV_DEFAULT_INDEX", " "),
    "extra-index-url": ("UV_INDEX", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "constraint": ("UV_CONSTRAINT", " "),
    "cert": ("SSL_CERT_FILE", " "),
}
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".pyx", ".rs")
_VENV_FILES = re.compile(r"(de)?activate.*|python[\d.]*|pydoc\.bat")


def install(manifest: Manifest, source: Path, layer: Path, python: str, editable: bool) -> None:
    """Raises CalledProcessError. Without `editable`, local projects are copied into the layer."""
    folder = source if source.is_dir() else source.parent
    variables, options = _settings(manifest)
    variables |= {"VIRTUAL_ENV": str(layer), "UV_PROJECT_ENVIRONMENT": str(layer)}

    def uv(*words: str) -> None:
        subprocess.run(["uv", *words], cwd=folder, env=variables, check=True)

    # An editable build leaves compiled extensions in the source, which is no part of the layer.
    if not editable or any(path.suffix in _NATIVE_SOURCES for path in source.rglob("*")):
        options.append("--no-editable")
    uv("venv", "--quiet", "--no-project", "--relocatable", "--python", python, str(layer))
    pip = ("pip", "install", "--python", str(layer), *options)
    if manifest.name == "uv.lock":
        only = ("--no-default-groups", "--no-install-project")
        uv("sync", "--python", python, *only, *options)
    elif manifest.name == SCRIPT:
        uv(*pip, "--", *manifest.lines)
    elif manifest.name:
        uv(*pip, "--requirements", manifest.name)
    if manifest.is_package:
        try:
            uv(*pip, "--no-deps", "--editable", ".")
        except subprocess.CalledProcessError:
            print("Warning: the project itself did not install, so it has only its dependencies")
    _finish(layer, folder)


def _settings(manifest: Manifest) -> tuple[dict[str, str], list[str]]:
    """uv reads none of pip's settings, which is where most machines name their index."""
    pip = _pip_settings() if manifest.name else {}
    variables, options = dict(_SETTINGS), []
    if manifest.name == "requirements.txt":
        # Like pip, which these files are written for: the best release of any index.
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
        for line in manifest.lines:
            name, _, value = line.replace("=", " ", 1).partition(" ")
            if name == "--trusted-host":
                pip["trusted-host"] = f"{pip.get('trusted-host', '')} {value}"
            elif name == "--pre":
                pip["pre"] = "true"
    for name, (variable, separator) in _FROM_PIP.items():
        values = pip.get(name, "").split()
        # pip passes over a folder that is not there.
        values = [it for it in values if name != "find-links" or "://" in it or Path(it).exists()]
        if values:
            variables[variable] = separator.join(values)
    for name, option in (("no-index", "--no-index"), ("pre", "--prerelease=allow")):
        if pip.get(name, "").lower() in ("1", "true", "yes", "on"):
            options.append(option)
    return variables | dict(os.environ), options


def _pip_settings() -> dict[str, str]:
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    lines = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return {
        name: ast.literal_eval(value)
        for section in ("global", "install", ":env:")
        for name, value in re.findall(rf"(?m)^{section}\.([-\w]+)=(.*)", lines)
    }


def _finish(layer: Path, project: Path) -> None:
    """Takes out all that names this machine, so that the same packages give the same bytes."""
    [packages] = layer.glob("lib/*/site-packages")
    for path in [
        *(path for path in layer.iterdir() if path.is_symlink() or not path.is_dir()),
        *(path for path in layer.glob("bin/*") if _VENV_FILES.fullmatch(path.name)),
        *packages.glob("_virtualenv.*"),
    ]:
        path.unlink()
    shutil.rmtree(packages / "__pycache__", ignore_errors=True)
    local: dict[str, bool] = {}
    for record in sorted(packages.glob("*.dist-info/direct_url.json")):
        origin = json.loads(record.read_bytes())
        path = Path(url2pathname(urlsplit(origin["url"]).path))
        if origin["url"].startswith("file:") and path.is_relative_to(project):
            local[str(path.relative_to(project))] = origin.get("dir_info", {}).get(
                "editable", False
            )
            record.write_bytes(record.read_bytes().replace(bytes(project), _PROJECT))
    if any(local.values()):
        (packages / _EDITABLE).mkdir()
        for hook in [*packages.glob("*.pth"), *packages.glob("*.py")]:
            if bytes(project) in (text := hook.read_bytes()) or "editable" in hook.name:
                (packages / _EDITABLE / hook.name).write_bytes(
                    text.replace(bytes(project), _PROJECT)
                )
                hook.unlink()
    (layer / LOCAL_FILE).write_text(json.dumps(local))
    (layer / PYTHON_FILE).write_text(packages.parent.name.removeprefix("python"))
