"""The bridge: connects message queue triggers to outside brokers."""

from pydantic import BaseModel

from fissile.bus.bus import Bus
from fissile.bus.events.brokers import ErrandRequested, LagsQueried
from fissile.triggers.bridge.broker_requests import BrokerRequests
from fissile.triggers.bridge.kind import BrokerKind


class Settings(BaseModel):
    # For Kafka triggers that name no servers, as those of Fission's built-in consumer do not.
    kafka_brokers: str = ""


async def run(settings: Settings, bus: Bus) -> None:
    defaults = {"brokers": settings.kafka_brokers}
    kind, requests = BrokerKind(bus, defaults), BrokerRequests(bus, defaults)
    try:
        await bus.answer(LagsQueried, kind.lags)
        await bus.answer(ErrandRequested, requests.answer)
        await kind.run()
    finally:
        await requests.close()
