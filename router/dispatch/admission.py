"""Gives a fetched event its key, and sends it to its line or to be debounced."""

from collections.abc import Callable
from contextlib import suppress

from fissile.model.errors import NotFound
from fissile.model.plans import Flow, Lane
from fissile.model.resources.filters import parse_key
from fissile.router.budget import Budget
from fissile.router.dispatch.debouncer import Debouncer
from fissile.router.dispatch.delivery import Delivery
from fissile.router.dispatch.flow_control import flow_of
from fissile.router.dispatch.in_flight import InFlight
from fissile.router.dispatch.outcomes import Outcomes
from fissile.router.dispatch.settler import Settler
from fissile.router.instances.publishing import request_headers
from fissile.service.tasks import persist


class Admission:
    def __init__(
        self,
        lane: Lane,
        in_flight: InFlight,
        settler: Settler,
        outcomes: Outcomes,
        budget: Budget,
        debouncer: Debouncer,
        is_filtered_out: Callable[[Delivery, bytes], bool],
    ) -> None:
        # Large events that are being read for their keys. No later event may start meanwhile.
        self.reading = 0
        self._lane = lane
        self._in_flight = in_flight
        self._settler = settler
        self._outcomes = outcomes
        self._budget = budget
        self._debouncer = debouncer
        self._is_filtered_out = is_filtered_out
        flows = (lane.flow, *lane.route_flows.values())
        self._paths = {flow.key: parse_key(flow.key) for flow in flows if flow and flow.key}

    def admit(self, delivery: Delivery) -> None:
        flow = flow_of(self._lane, delivery.envelope.route)
        if flow is None:
            self._in_flight.queue.add(delivery)
        elif not delivery.unloaded:
            self._place(delivery, flow, delivery.envelope.body)
        elif flow.debounce or (flow.key and self._paths[flow.key].reads_body):
            self.reading += 1
            self._settler.start(delivery, self._read_and_place(delivery, flow))
        else:
            self._place(delivery, flow, None)

    async def _read_and_place(self, delivery: Delivery, flow: Flow) -> None:
        body = None
        try:
            await delivery.reserve(self._budget, "body").grow(delivery.envelope.size)
            with suppress(NotFound):
                body = await persist(lambda: self._outcomes.body(delivery))
        finally:
            self.reading -= 1
            delivery.unreserve()
            self._in_flight.on_change()
        if delivery.claimed:
            self._place(delivery, flow, body)
        else:
            self._in_flight.release(delivery)

    def _place(self, delivery: Delivery, flow: Flow, body: bytes | None) -> None:
        envelope = delivery.envelope
        if flow.key:
            headers = request_headers(envelope.request) if envelope.request else envelope.headers
            envelope.key = self._paths[flow.key].find(headers, body or b"") or envelope.key
            # The user's key orders it, in place of a broker's partition.
            envelope.order = ""
        # One that was redriven or moved has had its wait. A workflow's step needs its own outcome.
        is_exempt = envelope.first or envelope.redrives or envelope.ticket
        if not flow.debounce or is_exempt or body is None:
            self._in_flight.queue.add(delivery)
        elif self._is_filtered_out(delivery, body):
            self._settler.finish(delivery)
        else:
            self._debouncer.add(delivery, flow.debounce)
