"""How many instances a function gets, and for how long. A plug-in may decide otherwise."""

from fissile.model.plans import Revision


class Strategy:
    """Does as the function's settings say. Caps hold whatever a strategy answers.

    It is asked in the middle of cold starts, so it must not block.
    """

    def wanted(self, revision: Revision, asked: int) -> int:
        """How many to have, when a router with waiting calls asks to have `asked`."""
        return asked

    def minimum(self, revision: Revision) -> int:
        """How many to keep with no call. It is asked when the function or its instances change."""
        return revision.min_instances

    def idle_timeout(self, revision: Revision) -> float:
        """The seconds without a call after which an instance above the minimum ends."""
        return revision.idle_timeout
