"""Our names may hold `_` and no dot. Kubernetes' names may hold dots and no `_`."""

import re

from fissile.model.names import token

_LONGEST = 63
_CANNOT_BE_A_DOT = re.compile(r"_[-_]|-_")
_MASKED = re.compile(rf"([-a-z0-9]+)\.([01]{{{_LONGEST}}})")


def to_kube(name: str) -> str:
    """`my_fn` is `my.fn`.

    A dot may not stand beside `-` or another dot. Such names get `-` instead, and a mask that
    says where, which makes them too long to be mistaken for the others.
    """
    if not _CANNOT_BE_A_DOT.search(name):
        return name.replace("_", ".")
    mask = "".join("1" if character == "_" else "0" for character in name)
    return f"{name.replace('_', '-')}.{mask:0<{_LONGEST}}"


def from_kube(name: str) -> str:
    """Undoes `to_kube`. A name that `to_kube` never gives comes back illegal."""
    if masked := _MASKED.fullmatch(name):
        marked = zip(masked[1], masked[2], strict=False)
        ours = "".join("_" if mark == "1" else character for character, mark in marked)
        return ours if to_kube(ours) == name else name
    return name.replace(".", "_")


def dns_label(*parts: str, longest: int = _LONGEST) -> str:
    """A readable name that suits even a Service, and differs when `parts` do. Not reversible."""
    readable = re.sub(r"[^a-z0-9]+", "-", "-".join(parts).lower()).strip("-")
    if not readable[:1].isalpha():
        readable = f"x{readable}"
    mark = token(*parts, size=5)
    return f"{readable[: longest - len(mark) - 1].rstrip('-')}-{mark}"
