"""A strategy: whenever a function needs more instances, it gets one to spare."""

from fissile.plugins import Revision, Strategy


class Spare(Strategy):
    def wanted(self, revision: Revision, asked: int) -> int:
        return asked + 1
