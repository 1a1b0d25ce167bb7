import random

import pytest

from fissile.model.errors import Invalid
from fissile.model.resources.durations import (
    format_duration,
    parse_duration,
    parse_rate,
    parse_size,
)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5d", 129_600),
        (".5ms", 0.0005),
        ("-2m", -120),
        ("3µs", 3e-6),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("5", "5 has no unit"),
        ("1h30", "30 has no unit"),
        ("2 days", "the unit ' days'"),
        ("s", "a number must come before 's'"),
        ("1e9s", "the unit 'e'"),
        ("999999d", "292 years"),
        ("9" * 5000, "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_duration_names_the_wrong_part(text, cause):
    with pytest.raises(Invalid, match=cause):
        parse_duration(text)


@pytest.mark.parametrize("text", ["0s", "250ms", "1.5us", "10s", "1m0.5s", "1d12h", "-1h1s"])
def test_formatting_gives_the_short_text(text):
    assert format_duration(parse_duration(text)) == text


def test_formatted_durations_read_back():
    rng = random.Random(1)
    for _ in range(2000):
        seconds = rng.randrange(10 ** rng.randint(1, 14)) / 10**6
        assert parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("0", 0),
        ("12B", 12),
        ("64MiB", 64 << 20),
        ("128Mi", 128 << 20),
        ("1.5 gb", 1_500_000_000),
        ("2k", 2000),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1", "MiB", "1iB", "1 lot", "9EiB"])
def test_bad_sizes(text):
    with pytest.raises(Invalid, match="size"):
        parse_size(text)


@pytest.mark.parametrize("text", ["", "0/s", "-1", "5/", "5/0s", "5/-1s", "5/week", "nan"])
def test_bad_rates(text):
    with pytest.raises(Invalid, match="not a rate"):
        parse_rate(text)
