"""The flags of flow control, which triggers, routes and functions share."""

from fissile.cli.flags import COUNT, DURATION, Flag, Value
from fissile.model.resources.durations import parse_rate

RATE = Value("RATE", lambda text: "" if text in ("", "0") else parse_rate(text))
_QUIET = Value("DURATION", lambda text: "" if text in ("", "0") else DURATION.parse(text))


def limit_flag(name: str, summary: str, field: str) -> Flag:
    return Flag(name, f"{summary} 0 is no limit.", COUNT, field, convert=lambda most: most or None)


def per_key_flags(prefix: str = "--", section: str = "spec") -> tuple[Flag, ...]:
    return (
        Flag(
            f"{prefix}key",
            "Where an event's key is, as in data.user or headers.X-Tenant.",
            Value("PATH"),
            f"{section}.key",
        ),
        Flag(
            f"{prefix}rate-per-key",
            "The rate limit for each key, such as 10/s. 0 is no limit.",
            RATE,
            f"{section}.ratePerKey",
        ),
        limit_flag(
            f"{prefix}concurrency-per-key",
            "Most events at once for each key.",
            f"{section}.concurrencyPerKey",
        ),
        Flag(
            f"{prefix}debounce",
            "Run only a key's last event, after this much quiet. 0 turns it off.",
            _QUIET,
            f"{section}.debounce",
        ),
    )
