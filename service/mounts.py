"""Hides folders from a process and its children, in a mount namespace of its own."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

MS_RDONLY = 1
MS_REMOUNT = 32
MS_BIND = 1 << 12
MS_REC = 1 << 14
_MS_SLAVE = 1 << 19
_CLONE_NEWNS = 0x00020000
_CLONE_NEWUSER = 0x10000000
_PR_SET_DUMPABLE = 4
_PR_CAPBSET_DROP = 24
_CAPABILITY_VERSION_3 = 0x20080522
# With these, root could unmount what hides a folder, or read it through another process.
_CAP_SYS_PTRACE = 19
_CAP_SYS_ADMIN = 21

libc = ctypes.CDLL(None, use_errno=True)


def refusal(action: Callable[[], object]) -> str:
    """Why the system refuses it, if it does. A child tries, as half of it cannot be undone."""
    if sys.platform != "linux":
        return "only Linux has mount namespaces"
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            action()
        except OSError as error:
            os.write(writing, os.fsencode(str(error)))
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        reason = os.fsdecode(pipe.read())
    return "the attempt was killed" if os.waitpid(pid, 0)[1] else reason


def enter_namespace() -> None:
    if libc.unshare(_CLONE_NEWNS) != 0:
        _enter_user_namespace(_CLONE_NEWNS)
    # The host's later mounts still come in, and none of ours goes out.
    mount("none", "/", MS_REC | _MS_SLAVE)


def copy_namespace() -> None:
    check(libc.unshare(_CLONE_NEWNS), "unshare")


def hide(hidden: Sequence[str], kept: Sequence[str]) -> None:
    """Each hidden folder or file appears empty, apart from the `kept` folders inside it."""
    inside = [path for path in kept if any(path.startswith(f"{outer}/") for outer in hidden)]
    handles = {path: os.open(path, os.O_RDONLY) for path in inside}
    covered = []
    # Outer folders sort first, and what is inside them is then gone already.
    for path in sorted(set(hidden)):
        if os.path.isdir(path):  # noqa: PTH112
            mount("tmpfs", path, 0, "tmpfs", "mode=700")
            covered.append(path)
        elif os.path.exists(path):  # noqa: PTH110
            mount(os.devnull, path, MS_BIND)
    for path, handle in handles.items():
        os.makedirs(path, exist_ok=True)  # noqa: PTH103
        mount(f"/proc/self/fd/{handle}", path, MS_BIND | MS_REC)
        os.close(handle)
    for path in covered:
        mount("none", path, MS_REMOUNT | MS_BIND | MS_RDONLY)


def drop_privileges() -> None:
    """Leaves no way to undo the mounts, and closes `/proc/PID/root` of Fissile's processes."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if os.geteuid() == 0:
        check(libc.capget(header, sets), "capget")
        for capability in (_CAP_SYS_PTRACE, _CAP_SYS_ADMIN):
            prctl(_PR_CAPBSET_DROP, capability)
            for index in range(3):
                sets[index] &= ~(1 << capability)
        prctl(_PR_SET_DUMPABLE, 0)
    else:
        # No process may look into one of another user namespace. The system may allow no more.
        with suppress(OSError):
            _enter_user_namespace(0)
    check(libc.capset(header, sets), "capset")


def mount(
    source: str | Path, target: str | Path, flags: int, kind: str = "", options: str = ""
) -> None:
    result = libc.mount(
        os.fsencode(source),
        os.fsencode(target),
        kind.encode() or None,
        ctypes.c_ulong(flags),
        options.encode() or None,
    )
    check(result, f"mount {target}")


def prctl(option: int, value: int) -> None:
    libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def check(result: int, action: str) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{action}: {os.strerror(number)}")


def _enter_user_namespace(flags: int) -> None:
    user, group = os.geteuid(), os.getegid()
    check(libc.unshare(_CLONE_NEWUSER | flags), "unshare")
    Path("/proc/self/setgroups").write_bytes(b"deny")
    Path("/proc/self/uid_map").write_bytes(b"%d %d 1" % (user, user))
    Path("/proc/self/gid_map").write_bytes(b"%d %d 1" % (group, group))
