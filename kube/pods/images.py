"""What the name of an image says about how it must run."""

import re

from fissile.kube.kinds import Object
from fissile.kube.pods import labels

# Fission's builder images have no entry point.
BUILDER_COMMAND = ["/builder", "/packages"]

# How the entry point of each of our own images begins.
INIT = ["/usr/bin/tini", "-s", "--"]

AS_ROOT = {"runAsUser": 0, "runAsGroup": 0, "runAsNonRoot": False}
# What root needs to own and unpack files. The `baseline` Pod Security Standard allows them.
ROOT_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"]

# In any registry, since clusters mirror them, and with any variant or tag.
_WRITES_TO_ROOTS_FOLDERS = re.compile(
    r"(.+/)?fission/([-\w.]+-builder|(dotnet\d*|binary)-env)[^/]*"
)
# As C, Go, Node.js and .NET word it.
_DENIED = re.compile(r"permission denied|EACCES|access to the path .* is denied", re.IGNORECASE)


def needs_root(image: str) -> bool:
    return bool(_WRITES_TO_ROOTS_FOLDERS.fullmatch(image))


def is_root(spec: Object) -> bool:
    context = spec.get("securityContext", {}) | spec["containers"][0].get("securityContext", {})
    return bool(context.get("runAsUser") == 0)


def root_advice(pod: Object, output: str | None = None) -> str:
    """The setting to try, unless the image's `output` shows another cause."""
    if is_root(pod["spec"]) or (output is not None and not _DENIED.search(output)):
        return ""
    part = "builder" if labels.label(pod, labels.ROLE) == "builder" else "runtime"
    return (
        f"; if the image needs root, set the environment's spec.{part}.podspec.securityContext to "
        "{runAsUser: 0, runAsNonRoot: false}"
    )
