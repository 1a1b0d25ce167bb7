"""Puts a function's code and files in place, and tells the runtime to load it."""

import base64
import hashlib
import http.client
import json
import os
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fissile.fetcher import layers
from fissile.fetcher.archives import remove, unpack
from fissile.fetcher.placement import FILES_VARIABLE, files_name, place_files
from fissile.fetcher.roots import (
    innermost,
    is_wrapper,
    root_for_entrypoint,
    with_installed_packages,
)
from fissile.fetcher.sidecar.pod import Pod, post
from fissile.fetcher.sidecar.socket_events import answer_socket_events
from fissile.model.errors import FissileError, Invalid

_DOWNLOAD_SILENCE = 30
_LONGEST_DETAIL = 32 << 10


class CodeFailed(FissileError):
    """The message is the runtime's own answer, such as a traceback."""

    status = 422


class Loader:
    def __init__(self, pod: Pod) -> None:
        self.loaded = False
        self._pod = pod
        self._turn = threading.Lock()
        self._last: tuple[str, FissileError | None] | None = None

    def specialize(self, order: dict[str, Any]) -> None:
        """An executor that was restarted may repeat its order, and gets the same outcome."""
        with self._turn:
            if self._last is None or self._last[0] != order["claim"]:
                self._pod.use()
                self._last = (order["claim"], self._attempt(order))
            if error := self._last[1]:
                raise error
            self.loaded = True

    def _attempt(self, order: dict[str, Any]) -> FissileError | None:
        try:
            path = self._place_code(order)
            self._place_large_files(order)
            files = {name: base64.b64decode(text) for name, text in order["files"].items()}
            place_files(self._pod.root, files)
            self._load(order, path)
        except FissileError as error:
            return error
        except OSError as error:
            return FissileError(f"cannot put the function's files in place: {error}")
        return None

    def _place_code(self, order: dict[str, Any]) -> Path:
        folder = self._pod.scratch / order["claim"]
        folder.mkdir()
        tree = _fetch(order["url"], order["digest"], folder / "code", not order["keepArchive"])
        place: Path = self._pod.volume / order["name"]
        layer = None
        if digest := layers.layer_in_tree(tree):
            layer = _fetch(f"{order['url']}&layer", digest, folder / "dependencies", packed=True)
            tree /= layers.CODE
            if not self._is_ours(order):
                layers.combine(tree, layer, tree := folder / "whole", order["entrypoint"])
                layer = None
        code = root_for_entrypoint(tree, order["entrypoint"])
        if layer:
            project = place / innermost(code).relative_to(code)
            order["load"]["fissile"] |= {"dependencies": str(layer), "project": str(project)}
        remove(place)
        view = with_installed_packages(code, folder) if is_wrapper(code) else code
        if view == code:
            code.rename(place)
        else:
            # Its links are relative, so it cannot move.
            place.symlink_to(os.path.relpath(view, place.parent))
        return place

    def _is_ours(self, order: dict[str, Any]) -> bool:
        if not order["ours"]:
            # An image that is made from ours shows its key once it listens.
            self._pod.connect(order["patience"]).close()
        return bool(order["ours"] or self._pod.key())

    def _place_large_files(self, order: dict[str, Any]) -> None:
        if not (files := order.get("largeFiles")):
            return
        folder = self._pod.volume / files_name(order["name"])
        remove(folder)
        folder.mkdir()
        for file in files:
            _fetch(file["url"], file["digest"], folder / file["name"], file["unpack"])
        if self._is_ours(order):
            order["load"]["fissile"]["variables"][FILES_VARIABLE] = str(folder)

    def _load(self, order: dict[str, Any], path: Path) -> None:
        pod = self._pod
        connection = pod.connect(order["patience"])
        request = order["load"] | {"filepath": str(path)}
        key = pod.key()
        if key or order["ours"]:
            request["fissile"]["key"] = key
        elif request.pop("fissile")["variables"] and pod.mode != "replica":
            connection.close()
            raise Invalid(
                "the environment's image cannot take a function's own variables in a warm pod; "
                "use `--executortype newdeploy`, or set them on the environment"
            )
        if request["envVersion"] == 1 and "fissile" not in request:
            status, answer = post(connection, "/specialize", b"")
        else:
            status, answer = post(connection, "/v2/specialize", json.dumps(request).encode())
        if status >= 300:
            raise CodeFailed(answer[-_LONGEST_DETAIL:] or f"the runtime answered {status}")
        if "fissile" not in request and not self.loaded:
            answer_socket_events()


def _fetch(url: str, digest: str, destination: Path, packed: bool) -> Path:
    if packed:
        _download(url, digest, archive := destination.with_name(f".{digest}"))
        unpack(archive, destination)
        archive.unlink()
    else:
        _download(url, digest, destination)
    return destination


def _download(url: str, digest: str, path: Path) -> None:
    parts, sha256 = urlsplit(url), hashlib.sha256()
    connection = http.client.HTTPConnection(parts.netloc, timeout=_DOWNLOAD_SILENCE)
    try:
        connection.request("GET", f"{parts.path}?{parts.query}")
        response = connection.getresponse()
        if response.status != 200:
            cause = response.read(1000).decode(errors="replace")
            raise FissileError(f"cannot fetch the function's code: {cause}")
        with path.open("wb") as file:
            while block := response.read(1 << 20):
                sha256.update(block)
                file.write(block)
    except (OSError, http.client.HTTPException) as error:
        raise FissileError(
            f"cannot fetch the function's code from the executor at {parts.netloc}: {error}"
        ) from None
    finally:
        connection.close()
    if sha256.hexdigest() != digest:
        raise Invalid(f"archive {digest} came damaged; if that goes on, upload it again")
