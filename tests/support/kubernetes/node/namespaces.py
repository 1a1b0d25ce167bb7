"""Network namespaces belong to a thread, and a socket stays in the one where it was made."""

import ctypes
import os
from pathlib import Path

_NETWORK = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def present_network():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def enter_new_network():
    _check(_libc.unshare(_NETWORK))


def enter_network(descriptor):
    _check(_libc.setns(descriptor, _NETWORK))


def enter_network_of(pid):
    theirs = Path(f"/proc/{pid}/ns/net")
    if not theirs.samefile("/proc/thread-self/ns/net"):
        with theirs.open() as network:
            enter_network(network.fileno())


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
