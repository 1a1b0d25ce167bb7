"""The default build of a Python package. It reads SRC_PKG, and writes DEPLOY_PKG.

`build` gives the source with its dependencies beside it. `build --dependencies` gives only those,
as a layer. Both are for the `python3` on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.specifiers import SpecifierSet

sys.path.append(str(Path(__file__).parent))

from fissile_installer import install
from fissile_layers import merge_layer
from fissile_manifests import ManifestError, read_manifest

_WHERE = "import platform, sys; print(platform.python_version(), sys.executable)"


def build(source: Path, result: Path, only_dependencies: bool) -> None:
    manifest = read_manifest(source)
    found = subprocess.check_output(["python3", "-I", "-c", _WHERE], encoding="utf-8")
    version, python = found.strip().split(" ", 1)
    if not SpecifierSet(manifest.requires_python).contains(version, prereleases=True):
        raise ManifestError(
            f"requires-python is {manifest.requires_python}, and the builder has Python {version}; "
            "change it, or give the environment a runtime and a builder with that Python"
        )
    if only_dependencies:
        install(manifest, source, result, python, editable=True)
        _precompile(result, python)
        return
    for warning in manifest.warnings:
        print(f"Warning: {warning}")
    if source.is_dir():
        shutil.copytree(source, result, symlinks=True, dirs_exist_ok=True)
    elif manifest.name:
        result.mkdir()
        shutil.copy(source, result / "main.py")
    else:
        shutil.copy(source, result)
        return
    if manifest.name:
        with tempfile.TemporaryDirectory() as scratch:
            install(manifest, source, layer := Path(scratch, "layer"), python, editable=False)
            merge_layer(layer, result)
    _precompile(result, python)


def _precompile(folder: Path, python: str) -> None:
    """Spares the first call the compiling. A file that does not compile fails when imported."""
    # An archive keeps no times, so the compiled files must go by their source's hash.
    options = ("-qq", "-f", "-j0", "--invalidation-mode=checked-hash", f"-s{folder}")
    subprocess.call([python, "-I", "-Wignore", "-m", "compileall", *options, folder])


if __name__ == "__main__":
    paths = Path(os.environ["SRC_PKG"]).resolve(), Path(os.environ["DEPLOY_PKG"]).resolve()
    try:
        build(*paths, only_dependencies="--dependencies" in sys.argv)
    except ManifestError as error:
        sys.exit(str(error))
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
