import pytest

from fissile.bus.events.base import Done
from fissile.bus.events.resources import ResourceChanged, TopicsChanged
from tests.controller.harness import join, subscription

BUILT_IN = {"messageQueueType": "fissile"}
KAFKA = {"messageQueueType": "kafka", "metadata": {"bootstrapServers": "127.0.0.1:1"}}
ANSWERS_TO_KAFKA = {**KAFKA, "messageQueueType": "fissile", "respTopic": "kafka:out"}


@pytest.fixture
async def owners(api, hello, connect):
    """Each objects to every change, so the warnings tell whom a write has waited for."""

    async def agree(question):
        return Done()

    async with connect("t") as topic, connect("b") as bridge:
        await topic.answer(TopicsChanged, agree)
        for role, bus in (("topic", topic), ("bridge", bridge)):

            async def answer(question, role=role):
                return Done(problem=f"asked {role}")

            await bus.answer(ResourceChanged, answer)
            await join(api, bus, role)
        yield


def asked(answer):
    assert answer.status == 200, answer.json
    return {text.removeprefix("asked ") for text in answer.warnings if text.startswith("asked ")}


async def test_a_write_waits_for_the_triggers_old_and_new_owners(api, owners):
    steps = [
        (KAFKA, {"bridge"}),
        (BUILT_IN, {"bridge", "topic"}),
        (BUILT_IN | {"maxRetries": 7}, {"topic"}),
        (ANSWERS_TO_KAFKA, {"bridge", "topic"}),
        (KAFKA, {"bridge", "topic"}),
    ]
    for spec, roles in steps:
        assert asked(await api.try_apply(subscription(**spec))) == roles, spec
    assert asked(await api.delete("/v2/triggers/messagequeue/shout")) == {"bridge"}
