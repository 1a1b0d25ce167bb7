"""Images as files, and a read-only registry that serves them, and other files, on loopback.

The guest would need many minutes to unpack the layers. So each holds only its own name, and the
guest's /rig/pull links it to the files, which are on the guest's disk from the start.
"""

import hashlib
import json
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

_OCI = "application/vnd.oci.image"
_MANIFEST = f"{_OCI}.manifest.v1+json"


def publish(folder, name, image):
    """`name` is a repository and a tag, without a host."""
    (folder / "blobs").mkdir(parents=True, exist_ok=True)
    layers = [_layer(folder, layer) for layer in image.layers]
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": image.config | {"Env": list(map("=".join, image.env.items()))},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": _MANIFEST,
        "config": _document(folder, f"{_OCI}.config.v1+json", config),
        "layers": layers,
    }
    tag = folder / "v2" / name.replace(":", "/manifests/")
    tag.parent.mkdir(parents=True, exist_ok=True)
    tag.unlink(missing_ok=True)
    tag.symlink_to(folder / "blobs" / _document(folder, _MANIFEST, manifest)["digest"])


@contextmanager
def serving(folder):
    """Gives its port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class _Handler(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        digest = path.find("/sha256:")
        return super().translate_path(path if digest < 0 else f"/blobs{path[digest:]}")

    def guess_type(self, path):
        return _MANIFEST if "/manifests/" in self.path else super().guess_type(path)

    def log_message(self, *_):
        pass


def _document(folder, media_type, document):
    (folder / "new").write_text(json.dumps(document))
    return _described(_stored(folder / "new"), media_type)


def _layer(folder, layer):
    with tarfile.open(folder / "new", "w") as archive:
        archive.addfile(tarfile.TarInfo(f".layer-{layer.name}"))
    return _described(_stored(folder / "new"), f"{_OCI}.layer.v1.tar")


def _stored(file):
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    return file.rename(file.parent / "blobs" / f"sha256:{digest}")


def _described(blob, media_type):
    return {"mediaType": media_type, "digest": blob.name, "size": blob.stat().st_size}
