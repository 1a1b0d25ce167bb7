"""The supervisor's process, where it cannot be a fork of `up`."""

import sys

from fissile.model.errors import FissileError
from fissile.supervisor import logs
from fissile.supervisor.supervisor import supervise

if __name__ == "__main__":
    logs.configure()
    try:
        supervise(sys.stdin.fileno())
    except FissileError as error:
        sys.exit(f"Error: {error}")
