"""Has the builder beside the fetcher build one source, under Fission's contract."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from fissile.fetcher.archives import unpack
from fissile.fetcher.packing import pack
from fissile.fetcher.roots import root_for_command
from fissile.fetcher.sidecar.pod import Pod, post
from fissile.model.errors import FissileError, Invalid

_SOURCE = "src"
_LOG = "build.log"
_LOG_EVERY = 0.1
_RETRY_FOR = 10


class Build:
    def __init__(self, pod: Pod) -> None:
        self._pod = pod
        self._outcome: Path | FissileError = Invalid("nothing was built")

    def result(self) -> Path:
        if isinstance(self._outcome, FissileError):
            raise self._outcome
        return self._outcome

    def receive(self, source: Iterable[bytes]) -> None:
        self._pod.use()
        with (self._pod.scratch / "source").open("wb") as file:
            file.writelines(source)

    def run(self, command: str, keep_top: bool, on_output: Callable[[bytes], object]) -> None:
        try:
            top = self._unpack(command)
            built = self._build(command, on_output)
            self._outcome = self._pack(built, command, top if keep_top else "")
        except FissileError as error:
            self._outcome = error
        except OSError as error:
            self._outcome = FissileError(f"the builder's volume failed: {error}")

    def _unpack(self, command: str) -> str:
        """Returns the top folder that it took off."""
        tree = self._pod.scratch / "unpacked"
        unpack(self._pod.scratch / "source", tree)
        root = root_for_command(tree, command.split())
        root.rename(self._pod.volume / _SOURCE)
        return "/".join(root.relative_to(tree).parts)

    def _build(self, command: str, on_output: Callable[[bytes], object]) -> Path:
        pod = self._pod
        connection = pod.connect(_RETRY_FOR)
        order = {"srcPkgFilename": _SOURCE, "command": command}
        # Our builder writes its output there as it comes. Others hand it over at the end.
        log = pod.volume / _LOG
        log.touch()
        if key := pod.key():
            order |= {"key": key, "logFilename": _LOG}
        with ThreadPoolExecutor(1) as thread, log.open("rb") as output:
            call = thread.submit(post, connection, "/", json.dumps(order).encode())
            finished = False
            while not finished:
                finished = bool(wait([call], _LOG_EVERY).done)
                while block := output.read(1 << 16):
                    on_output(block)
        status, text = call.result()
        answer = _parse(text)
        on_output(str(answer.get("buildLogs") or "").encode(errors="replace"))
        if status >= 300:
            raise Invalid(answer.get("error") or f"{command} failed")
        return pod.volume / Path(str(answer.get("artifactFilename") or "deploy")).name

    def _pack(self, built: Path, command: str, top: str) -> Path:
        if built.is_file() and built.stat().st_size:
            return built
        if not built.is_dir() or all(path.is_dir() for path in built.rglob("*")):
            raise Invalid(
                f"{command.split()[0]} succeeded, but nothing was written to DEPLOY_PKG; end it "
                'with `cp -r "$SRC_PKG" "$DEPLOY_PKG"`'
            )
        pack(built, archive := self._pod.scratch / "deployment", top)
        return archive


def _parse(text: str) -> dict[str, Any]:
    try:
        answer = json.loads(text)
    except ValueError:
        answer = None
    return answer if isinstance(answer, dict) else {"buildLogs": text}
