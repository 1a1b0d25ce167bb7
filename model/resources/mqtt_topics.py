"""MQTT's topic names and filters."""

from fissile.model.errors import Invalid

_LONGEST = 65_535


def check_mqtt_topic(topic: str, *, wildcards: bool) -> None:
    if not topic.isprintable() or not 0 < len(topic.encode()) <= _LONGEST:
        raise Invalid(f"an MQTT topic is printable text of 1 to {_LONGEST} bytes")
    levels = topic.split("/")
    wild = [level for level in levels if "+" in level or "#" in level]
    if wild and not wildcards:
        raise Invalid(f"cannot publish to {topic[:80]!r}; name one topic, without + or #")
    if "#" in levels[:-1] or any(len(level) > 1 for level in wild):
        raise Invalid(
            f"{topic[:80]!r} is not an MQTT filter; + stands for one whole level, "
            "and a last # for the rest"
        )


def mqtt_matches(pattern: str, topic: str) -> bool:
    if pattern.startswith("$share/"):
        pattern = pattern.split("/", 2)[-1]
    wanted, levels = pattern.split("/"), topic.split("/")
    if topic.startswith("$") and wanted[0] in ("+", "#"):
        return False
    if wanted[-1] == "#":
        wanted = wanted[:-1]
        levels = levels[: len(wanted)]
    return len(wanted) == len(levels) and all(
        want in ("+", level) for want, level in zip(wanted, levels, strict=True)
    )
