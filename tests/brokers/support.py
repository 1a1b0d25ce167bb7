"""A flow whose trigger has an outside broker."""

import json

from tests.brokers.rigs import unique
from tests.support.flow import Flow
from tests.support.waiting import eventually


class Bridged(Flow):
    """Made through the API, which is much quicker than a command for each step."""

    def __init__(self, platform, rig, stem="flow"):
        super().__init__(platform, unique(stem))
        self.rig = rig
        self.input, self.output, self.errors = (
            f"{self.name}-{end}" for end in ("in", "out", "err")
        )

    async def topics(self, **settings):
        for topic in (self.input, self.output, self.errors):
            await self.rig.create(topic, **settings)
        return self

    def secret(self, settings, method="POST"):
        document = {"kind": "Secret", "metadata": {"name": self.name}, "stringData": settings}
        path = "/v2/secrets" + ("" if method == "POST" else f"/{self.name}")
        self.api(method, path, json.dumps(document).encode())
        return self

    def connect(self, settings=None, **spec):
        self.secret(settings or self.rig.settings())
        spec = {
            "functionref": {"type": "name", "name": self.name},
            "messageQueueType": self.rig.kind,
            "topic": self.input,
            "respTopic": self.output,
            "errorTopic": self.errors,
            "secret": self.name,
        } | spec
        document = {"kind": "MessageQueueTrigger", "metadata": {"name": self.name}, "spec": spec}
        self.api("POST", "/v2/triggers/messagequeue", json.dumps(document).encode())
        return self

    def condition(self, name):
        trigger = json.loads(self.api("GET", f"/v2/triggers/messagequeue/{self.name}"))
        return next((c for c in trigger["status"].get("conditions", ()) if c["type"] == name), None)

    def ready(self, reason="Subscribed"):
        """The Ready condition, once it has this reason."""
        seen = [None]

        def look():
            seen[0] = self.condition("Ready")
            return seen[0] and seen[0]["reason"] == reason

        try:
            eventually(look, timeout=60)
        except AssertionError:
            raise AssertionError(f"Ready is {seen[0]}, not {reason}") from None
        return seen[0]

    def activity(self):
        rows = json.loads(self.api("GET", "/v2/activity"))
        return next(row for row in rows if row["name"] == self.name)

    def delete(self):
        self.api("DELETE", f"/v2/triggers/messagequeue/{self.name}")

    async def answers(self, count):
        return [message.body for message in await self.rig.read(self.output, count)]
