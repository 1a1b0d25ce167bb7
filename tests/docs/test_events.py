"""docs/reference/events.md comes from the models. `make generate` writes it anew."""

from pathlib import Path

from fissile.bus.events.base import PREFIX, Event
from fissile.bus.events.catalog import delivery_of, event_kinds

PAGE = Path(__file__).parents[2] / "docs/reference/events.md"
INTRODUCTION = f"""\
# Events

These are the JSON messages that Fissile's components send each other, and not the events on your
[topics](../guides/topics.md). A message that a component must act on is stored in JetStream until
it is [acknowledged](../how-it-works/architecture.md#events). The one exception is `Tapped`, a
periodic report.

Every event also appears once on the public feed, `{PREFIX}.SUBJECT.NAMESPACE`, which
`fissile events` follows and which is not stored. The namespace `-` stands for the whole
installation. `GET /asyncapi.json` on the [API](api.md) is the feed's AsyncAPI document.

Each event has `schema_version`, `id`, `time` and `namespace`, and readers ignore fields that they
do not know. This page is generated from `bus/events/`.

| Event | Subject | Fields | Delivery | Meaning |
|-|-|-|-|-|
"""


def render():
    rows = []
    for subject, kind in event_kinds().items():
        fields = ", ".join(
            f"`{name}`" for name in kind.model_fields if name not in Event.model_fields
        )
        meaning = " ".join(kind.__doc__.split("\n\n")[0].split())
        rows.append(
            f"| `{kind.__name__}` | `{subject}` | {fields} | {delivery_of(kind)} | {meaning} |\n"
        )
    return INTRODUCTION + "".join(rows)


def subclasses(kind):
    return {kind}.union(*map(subclasses, kind.__subclasses__()))


def test_the_page_is_current():
    assert PAGE.read_text() == render(), __doc__


def test_no_two_events_share_a_subject():
    kinds = set(event_kinds().values())
    assert kinds == {kind for kind in subclasses(Event) if "subject" in vars(kind)}


if __name__ == "__main__":
    PAGE.write_text(render())
