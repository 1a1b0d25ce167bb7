"""Fetches one commit from a Git repository, and exports a part of it."""

import re
from collections.abc import Mapping
from pathlib import Path

from fissile.components.builder.processes import inherited_variables, run_process
from fissile.model.errors import Invalid

_OWN_VARIABLES = ("SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_CONFIG_GLOBAL")
_LONGEST_OUTPUT = 4096


class Repository:
    """A bare copy in a scratch folder. Nothing is checked out, so none of its files take effect."""

    def __init__(self, url: str, folder: Path, machine: Mapping[str, str]) -> None:
        self._url = url
        self._folder = folder
        # As a setting, the URL can never be taken for an option.
        settings = {"remote.origin.url": url, "core.autocrlf": "false", "gc.auto": "0"}
        self._variables = inherited_variables(machine) | {
            "GIT_DIR": str(folder),
            "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
            "GIT_CONFIG_COUNT": str(len(settings)),
            "LC_ALL": "C",
        }
        self._variables |= {name: machine[name] for name in _OWN_VARIABLES if name in machine}
        for index, (key, value) in enumerate(settings.items()):
            self._variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}

    async def fetch(self, ref: str) -> str:
        """Returns the commit that a branch, tag or commit stands for now."""
        self._folder.mkdir()
        await self._git("init", "--bare", "--quiet", "--template=")
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        status, output = await self._try(*fetch, "--depth=1", "--", "origin", ref)
        found = "FETCH_HEAD"
        if status and re.fullmatch("[0-9a-fA-F]{4,40}", ref):
            # Servers give out no commit by a short name, and some by no name at all.
            status, output = await self._try(*fetch, "--", "origin", "+refs/*:refs/all/*")
            found = ref
        elif status and "does not support shallow" in output:
            status, output = await self._try(*fetch, "--", "origin", ref)
        if status:
            raise Invalid(f"cannot fetch {ref}; check the URL, the ref and your access:\n{output}")
        status, output = await self._try(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{found}^{{commit}}"
        )
        if status:
            raise Invalid(f"the repository has no commit {ref}; check the ref")
        return _last_line(output)

    async def kind_of(self, commit: str, path: str) -> str | None:
        status, output = await self._try("cat-file", "-t", f"{commit}:{path}")
        return None if status else _last_line(output)

    async def export(self, commit: str, subpath: str, destination: Path) -> None:
        """Writes a tarball for a folder, and a file as it is."""
        part = f"{commit}:{subpath}"
        match await self.kind_of(commit, subpath):
            case "tree":
                await self._git("archive", "--format=tar", f"--output={destination}", part)
            case "blob":
                (self._folder / _last_line(await self._git("unpack-file", part))).rename(
                    destination
                )
            case _:
                raise Invalid(f"commit {commit[:12]} has no {subpath!r}; check the subpath")

    async def _git(self, *arguments: str) -> str:
        status, output = await self._try(*arguments)
        if status:
            raise Invalid(f"git {arguments[0]} failed:\n{output}")
        return output

    async def _try(self, *arguments: str) -> tuple[int, str]:
        output = bytearray()

        def collect(data: bytes) -> None:
            output.extend(data)
            del output[:-_LONGEST_OUTPUT]

        status = await run_process(("git", *arguments), self._folder, self._variables, collect)
        text = output.decode(errors="replace").strip()
        if status:
            # Git prints these in more shapes than the log can recognise as a URL.
            for secret in re.findall(r"://[^:/]*:(.+)@|\?(.+)", self._url):
                text = text.replace("".join(secret), "***")
        return status, text


def _last_line(output: str) -> str:
    """Warnings may come before it."""
    return output.rpartition("\n")[2]
