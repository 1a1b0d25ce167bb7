"""A call to a streaming function: limits on silence and on duration replace its timeout."""

from fissile.model.plans import Streaming
from fissile.router.instances.call import Failure, Headers
from fissile.router.instances.slot import Slot
from fissile.router.proxy.direct import DirectCall

_IDLE = "stream_idle"
_OUTDATED = Failure(
    504, "timeout", "function_timeout", "the function was updated or deleted", started=True
)


class StreamClock:
    """Counts the sweeps' time, so that no stream is blamed for a router that stood still."""

    def __init__(self) -> None:
        self.silence = 0.0
        self._age = 0.0

    def advance(self, elapsed: float, limits: Streaming, backpressure: bool) -> Failure | None:
        """`backpressure` says that a slow reader is the cause of the silence."""
        self._age += elapsed
        self.silence = 0.0 if backpressure else self.silence + elapsed
        if 0 < limits.max_duration < self._age:
            message = f"the stream reached its --streamingmaxduration of {limits.max_duration:g} s"
            return Failure(504, "timeout", "stream_max_duration", message, started=True)
        if self.silence > limits.idle_timeout:
            message = f"the stream was silent for {limits.idle_timeout:g} s"
            return Failure(504, "timeout", _IDLE, message, started=True)
        return None


class StreamedCall(DirectCall):
    long_lived = True
    # `start` sets these two.
    _clock: StreamClock
    _limits: Streaming
    _backpressure = False
    # Seconds since its function was updated or deleted.
    _outdated = 0.0

    def start(self) -> None:
        self._clock = StreamClock()
        self._limits = self._pool.revision.streaming or Streaming()
        super().start()

    def take_body(self) -> None:
        self._clock.silence = 0.0
        super().take_body()

    def pause(self) -> None:
        self._backpressure = True
        super().pause()

    def resume(self) -> None:
        self._backpressure = False
        super().resume()

    def tick(self, elapsed: float) -> None:
        slot = self.transport
        # A wait for an instance has limits of its own.
        if not isinstance(slot, Slot) or not slot.running:
            return
        upstream = slot.upstream
        failure = self._clock.advance(elapsed, self._limits, self._backpressure)
        if upstream.revision.id != self._pool.revision.id:
            self._outdated += elapsed
            if self._outdated > upstream.revision.timeout:
                failure = _OUTDATED
        if failure and failure.reason == _IDLE and len(upstream.slots) == 1:
            # It may be stuck, and then the instance can take no other call.
            self._pool.abandon(upstream, "timeout")
            slot.close(failure)
        elif failure:
            self._pool.withdraw(self, failure)
            self.on_failure(failure)

    def on_head(self, status: int, reason: bytes, headers: Headers, length: int | None) -> None:
        self._clock.silence = 0.0
        super().on_head(status, reason, headers, length)
        if self._held:
            self._send(b"")

    def on_body(self, chunk: bytes) -> None:
        self._clock.silence = 0.0
        super().on_body(chunk)
