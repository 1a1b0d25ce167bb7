"""Gives each instance its own /secrets, /configs and /userfunc, with none of them on the host.

A zygote moves once into a root made of bind mounts of the host's top-level entries, plus those
three as empty folders. Each child then needs only a copy of that namespace and a few mounts.
"""

import os
import sys
from pathlib import Path

from fissile.service import mounts
from fissile.service.mounts import MS_BIND, MS_RDONLY, MS_REC, MS_REMOUNT, check, libc, mount

from .layout import VOLUMES, Layout

_MS_UNBINDABLE = 1 << 17
_MS_PRIVATE = 1 << 18
_MNT_DETACH = 2
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Have the children of a dead instance reaped here, since a container's init may not."""
    if sys.platform == "linux":
        mounts.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def enter_new_root(staging: Path) -> bool:
    """Move this process into its own root, if the system allows it."""

    def rehearse() -> None:
        _build_root(staging)
        mounts.copy_namespace()

    if reason := mounts.refusal(rehearse):
        print(f"instances get no private mounts: {reason}", file=sys.stderr, flush=True)
        return False
    _build_root(staging)
    return True


def isolate(layout: Layout, folder: Path) -> None:
    mounts.copy_namespace()
    for volume in VOLUMES:
        mount(f"{folder}/{volume}", f"/{volume}", MS_BIND)
    hidden = (*layout.hidden, str(layout.run_dir), str(layout.log_dir))
    mounts.hide(hidden, (*layout.shared, str(folder)))
    mounts.drop_privileges()


def _build_root(root: Path) -> None:
    mounts.enter_namespace()
    mount("tmpfs", root, 0, "tmpfs", "mode=755")
    # Or the bind of the folder that holds it would copy the new root into itself.
    mount("none", root, _MS_UNBINDABLE)
    for entry in Path("/").iterdir():
        target = root / entry.name
        if entry.name in VOLUMES:
            continue
        if entry.is_symlink():
            target.symlink_to(entry.readlink())
            continue
        if entry.is_dir():
            target.mkdir()
        else:
            target.touch()
        mount(entry, target, MS_BIND | MS_REC)
    for volume in VOLUMES:
        (root / volume).mkdir()
    mount("none", root, _MS_PRIVATE)
    # A file made at the top level would not reach the host, so making one fails instead.
    mount("none", root, MS_REMOUNT | MS_BIND | MS_RDONLY)
    os.chdir(root)
    if libc.pivot_root(b".", b".") == 0:
        check(libc.umount2(b".", _MNT_DETACH), "umount")
    else:
        os.chroot(".")
    os.chdir("/")
