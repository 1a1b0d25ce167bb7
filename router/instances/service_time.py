"""How long a function's calls usually run. Pipelining, scaling and prefetching all go by it."""

# A function this quick is bound by the processor, so instances beyond the cores gain nothing.
QUICK = 0.002
# A call that has run this long is waiting for something, or is not quick after all.
STUCK = 0.025
# Seconds of expected work that may be pipelined to one instance.
_PIPELINE_TIME = 0.005


class ServiceTime:
    def __init__(self) -> None:
        # A moving average over the last few calls, once one has finished.
        self.recent: float | None = None
        # How many calls fit in a pipeline. Zero unless the function is quick.
        self.pipeline_depth = 0
        # The average over hundreds of calls, rising from zero.
        self._long_term = 0.0

    def observe(self, seconds: float) -> None:
        self._long_term += (min(seconds, STUCK) - self._long_term) / 256
        before = self.recent
        self.recent = recent = seconds if before is None else before + (seconds - before) / 16
        self.pipeline_depth = int(_PIPELINE_TIME / (recent + 1e-6)) if recent < QUICK else 0

    def reset(self) -> None:
        self.recent, self.pipeline_depth, self._long_term = None, 0, 0.0

    @property
    def steady(self) -> float | None:
        """Discounts a quick function's slow first calls, and those beside a starting instance.

        Scaling on those would start more instances, which would slow more calls.
        """
        recent = self.recent
        return recent if recent is None or recent >= STUCK else min(recent, self._long_term)
