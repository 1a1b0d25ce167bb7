"""How long to wait before starting again what has died."""

from fissile.service.backoff import Backoff

# A process that ran this long shows that the earlier exits were not a loop.
_HEALTHY_AFTER = 10.0


def restart_delay(backoff: Backoff, ran: float) -> float:
    if ran >= _HEALTHY_AFTER:
        backoff.reset()
    return backoff.next()
