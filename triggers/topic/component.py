"""The topic trigger: declares lanes, and follows topics as they come, change and go."""

import asyncio
from collections import deque
from contextlib import suppress

from pydantic import BaseModel, Field

from fissile.bus.bus import Bus
from fissile.bus.events.base import Done
from fissile.bus.events.resources import TopicsChanged
from fissile.model.errors import FissileError, NotFound
from fissile.model.plans import CLOUDEVENT_TOPICS_KEY, CloudEventTopics
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.service.tasks import together
from fissile.storage.topic_readers import reads
from fissile.storage.topics import Topics
from fissile.triggers.lanes import Reconciler
from fissile.triggers.topic.kind import TopicKind


class Settings(BaseModel):
    # Seconds between searches for topics whose creator died before it announced them.
    look_interval: float = Field(30, gt=0)


async def run(settings: Settings, bus: Bus) -> None:
    topics = Topics(bus)
    reconciler = Reconciler(bus, TopicKind(topics))
    follower = _TopicFollower(bus, topics, reconciler)
    await bus.answer(TopicsChanged, follower.answer)
    # Before any trigger is read, so that no topic falls between the two.
    await follower.look()
    await bus.share_queue("topic")
    await together(
        {"topic.look": follower.run(settings.look_interval), "topic": reconciler.run("topic")}
    )


class _TopicFollower:
    def __init__(
        self, bus: Bus, topics: Topics, reconciler: Reconciler[MessageQueueTrigger]
    ) -> None:
        self._plans = bus.plans
        self._topics = topics
        self._reconciler = reconciler
        self._known: set[str] = set()
        self._answered: deque[str] = deque(maxlen=256)

    async def answer(self, question: TopicsChanged) -> Done:
        if question.id in self._answered:
            return Done()
        await self._plan_cloudevents(question.topic)
        done = await self._reconciler.settle(self._recheck({question.topic}))
        if not done.problem:
            self._answered.append(question.id)
        return done

    async def run(self, interval: float) -> None:
        while True:
            await asyncio.sleep(interval)
            await self.look()

    async def look(self) -> None:
        with suppress(FissileError):
            topics = await self._topics.all()
            names = {topic.name for topic in topics}
            planned = await self._plans.get(CLOUDEVENT_TOPICS_KEY, CloudEventTopics)
            stale = {topic.name for topic in topics if topic.settings.cloudevents}
            stale ^= planned.names if planned else set()
            for name in stale:
                await self._plan_cloudevents(name)
            self._recheck((names ^ self._known) | stale)
            self._known = names

    async def _plan_cloudevents(self, topic: str) -> None:
        wanted: set[str] = set()
        with suppress(NotFound):
            if (await self._topics.info(topic)).settings.cloudevents:
                wanted.add(topic)

        def edit(old: CloudEventTopics | None) -> CloudEventTopics | None:
            names = ((old.names if old else frozenset()) - {topic}) | wanted
            return CloudEventTopics(names=names) if names else None

        await self._plans.change(CLOUDEVENT_TOPICS_KEY, CloudEventTopics, edit)

    def _recheck(self, topics: set[str]) -> list[str]:
        return self._reconciler.recheck(lambda trigger: any(reads(trigger, t) for t in topics))
