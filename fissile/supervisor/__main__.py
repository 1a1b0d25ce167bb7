"""The supervisor's process. Its standard input brings the plan, and closes if `up` dies."""

import pickle
import sys

from fissile.model.errors import FissileError
from fissile.supervisor import logs
from fissile.supervisor.supervisor import Supervisor

if __name__ == "__main__":
    logs.configure()
    try:
        plan = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        sys.exit(1)
    try:
        Supervisor(plan, sys.stdin.fileno()).run()
    except FissileError as error:
        sys.exit(f"Error: {error}")
