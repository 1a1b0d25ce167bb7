"""How long the executor waits before it tries again what has failed."""

from functools import partial

from fissile.service.backoff import Backoff

load_backoff = partial(Backoff, first=0.5, longest=30)
# Lenient, because a crash may be one bad event's doing, and good events wait behind it.
crash_backoff = partial(Backoff, first=0.05, longest=1, free=8)
pool_backoff = partial(Backoff, first=0.25, longest=30, free=3)
