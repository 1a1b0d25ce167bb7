"""With this folder on PYTHONPATH, Fissile breaks the promises that CHAOS_SABOTAGE names.

That shows that the chaos run notices.
"""

import os
import sys
import time


def early_ack():
    """An event is acknowledged before its response exists."""
    from fissile.router.dispatch.worker import LaneWorker

    start = LaneWorker._start

    def acknowledge_and_start(self, pool, deliveries, now):
        for delivery in deliveries:
            if delivery.reply:
                self._invoker.bus.writer.post(delivery.reply)
        start(self, pool, deliveries, now)

    LaneWorker._start = acknowledge_and_start


def blame_batch():
    """A batch's failure counts as each event's own."""
    from fissile.router.dispatch.settler import Settler

    failed = Settler.failed
    Settler.failed = lambda self, delivery, outcome, shared=False: failed(self, delivery, outcome)


def no_fence():
    """Nothing ends or awaits a call that timed out, or whose router died."""
    from fissile.router.dispatch.worker import LaneWorker
    from fissile.router.instances.pool import Pool

    LaneWorker._limits_calls = lambda self: False
    Pool.abandon = lambda self, upstream, reason: self.retire(upstream)


def no_receipts():
    """A change of state is applied again by each repeat of its event."""
    from fissile.storage.state import store

    apply = store.apply
    store.apply = lambda entry, changes, earlier, *rest: apply(entry, changes, {}, *rest)


def early_release():
    """A delayed event is due at once."""
    from fissile.storage.schedule import Schedule

    put = Schedule.put

    def put_early(self, key, due, stream, subject, envelope, **options):
        envelope.due = 0
        return put(self, key, time.time(), stream, subject, envelope, **options)

    Schedule.put = put_early


# On Linux a component is a fork of `up` or of the supervisor.
if {"up", "router", "fissile.supervisor"} & set(sys.orig_argv):
    # Compiled methods cannot be replaced.
    os.environ["FISSILE_COMPILED"] = "false"
    for name in os.environ["CHAOS_SABOTAGE"].split():
        globals()[name.replace("-", "_")]()
