"""The default build of a Node.js package: installs, runs its build script, checks syntax."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

_SCRIPTS = (".js", ".mjs", ".cjs")


def build(source: Path, result: Path) -> int:
    if not source.is_dir():
        shutil.copy(source, result)
        return 0
    for program in ("node", "npm"):
        if not shutil.which(program):
            sys.exit(f"the program {program!r} is not on this machine; install Node.js with npm")
    if _needs_npm(source / "package.json") and (status := _install(source)):
        return status
    for script in sorted(source.iterdir()):
        is_script = script.suffix in _SCRIPTS and script.is_file()
        if is_script and (status := subprocess.call(["node", "--check", script])):
            return status
    shutil.copytree(source, result, symlinks=True, dirs_exist_ok=True)
    return 0


def _needs_npm(manifest: Path) -> bool:
    """npm takes a while to find that there is nothing to do."""
    try:
        fields = set(json.loads(manifest.read_bytes()))
    except FileNotFoundError:
        return False
    except (OSError, ValueError, TypeError):
        # npm reports a manifest that is broken.
        return True
    return not fields <= {"name", "version", "private", "type", "main"}


def _install(source: Path) -> int:
    variables = dict(os.environ)
    token, registry = variables.get("NPM_TOKEN"), variables.get("NPM_REGISTRY")
    if token and registry:
        # As a variable, so that no file in the result holds the token.
        host = registry.rpartition("//")[2].strip("/")
        variables[f"npm_config_//{host}/:_authToken"] = token
    command = ["npm", "install", "--no-audit", "--no-fund", "--no-update-notifier"]
    if not _has_build_script(source):
        return subprocess.call(command, cwd=source, env=variables)
    # A build's tools are devDependencies, which NODE_ENV=production would leave out.
    status = subprocess.call([*command, "--include=dev"], cwd=source, env=variables)
    build_command = ["npm", "run", "build", "--no-update-notifier"]
    return status or subprocess.call(build_command, cwd=source, env=variables)


def _has_build_script(source: Path) -> bool:
    try:
        return bool(json.loads((source / "package.json").read_bytes())["scripts"]["build"])
    except (ValueError, LookupError, TypeError):
        # npm reports a manifest that is broken.
        return False


if __name__ == "__main__":
    sys.exit(build(Path(os.environ["SRC_PKG"]), Path(os.environ["DEPLOY_PKG"])))
