"""Marks and limits, which need no process."""

import random

import pytest

from fissile.storage.logs.limiter import BURST_SECONDS, Limiter
from fissile.storage.logs.marks import LONGEST_LINE, Printed, Splitter
from tests.logs.support import line

TRACE = "a" * 32


def split(*reads):
    splitter = Splitter()
    lines = [one for data in reads for one in splitter.feed(data, 0)]
    return lines + splitter.give_up(float("inf"))


def pieces(data, chance, longest):
    while data:
        size = chance.randint(1, longest)
        yield data[:size]
        data = data[size:]


@pytest.mark.parametrize("seed", range(20))
def test_where_reads_end_changes_nothing(seed):
    output = (
        b"plain\r\n\x1e[a attempt=2 trace=%b] one \x1e[b]]] two\x1e[] bare\n" % TRACE.encode()
        + "\x1e[b]]]  é\n\x1e{} \x1e[x y] \n".encode()
        + b"\x1e[a attempt=2 trace=%b] \xffend\n\n\x1e[c] open\x1e[" % TRACE.encode()
    )
    assert split(*pieces(output, random.Random(seed), 1 + seed)) == [
        Printed("", 0, "", "plain", 0),
        Printed("", 0, "", "bare", 0),
        Printed("b]]", 0, "", "two é", 0),
        Printed("", 0, "", "\x1e{} \x1e[x y] ", 0),
        Printed("a", 2, TRACE, r"one \xffend", 0),
        Printed("", 0, "", "", 0),
        Printed("c", 0, "", "open\x1e[", 0),
    ]


def test_a_long_line_is_split_between_characters():
    text = "x" + "😀" * LONGEST_LINE
    lines = split(f"\x1e[a] {text}\n".encode())
    assert "".join(one.text for one in lines) == text
    assert max(len(one.text.encode()) for one in lines) == LONGEST_LINE
    assert {one.request_id for one in lines} == {"a"}


def test_only_lines_that_have_waited_are_given_up():
    splitter = Splitter()
    splitter.feed(b"\x1e[a] old", 1)
    splitter.feed(b"\x1e[b] young", 2)
    assert [one.text for one in splitter.give_up(1.5)] == ["old"]
    assert [one.text for one in splitter.feed(b"er\n", 3)] == ["younger"]
    assert not splitter.waiting


@pytest.mark.parametrize("seed", range(20))
def test_every_line_of_a_flood_is_kept_or_counted_within_the_rate(seed):
    chance, rate, now = random.Random(seed), 1024, 0
    limiter, passed = Limiter(rate), []
    printed = [b"\x1e[r] %d %b" % (n, b"x" * chance.randrange(80)) for n in range(2000)]
    for text in printed:
        # As `print` writes, or as one piece.
        for data in chance.choice([(text, b"\n"), (text + b"\n",)]):
            now += chance.random() / 200
            passed.append(limiter.admit(data, now))
    lines = split(*passed, limiter.notice())

    kept = [one.text.encode() for one in lines if not one.dropped]
    assert sum(one.dropped or 1 for one in lines) == len(printed)
    assert all(printed[int(text.split()[0])][5:] == text for text in kept)
    assert {one.request_id for one in lines} == {"r"}
    assert rate * BURST_SECONDS / 4 < sum(map(len, kept)) <= rate * (BURST_SECONDS + now)
    assert 1 < len(lines) - len(kept) <= now + 1


@pytest.mark.parametrize("flood", [b"\n" * 5000, b"x" * 50_000])
def test_a_flood_needs_neither_text_nor_newlines_and_what_follows_is_heard(flood):
    limiter = Limiter(1024)
    assert len(limiter.admit(flood, 0)) < 200
    notice, after = split(limiter.admit(b"\x1e[a] calm\n", 2))
    assert (notice.dropped > 0, after.text) == (True, "calm")


def test_without_room_everything_is_counted_until_there_is_some():
    limiter = Limiter(1024)
    assert limiter.admit(b"a\nb\n", 0, room=False) + limiter.admit(b"c\n", 5, room=False) == b""
    notice, after = split(limiter.admit(b"d\n", 6))
    assert (notice.dropped, after.text) == (3, "d")
    assert "executor" in notice.text


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("2030-01-01 12:00:00,000 - WARNING - no ERROR yet", "warning"),
        ('{"level": "fatal", "msg": "x"}', "error"),
        ("time=1 level=debug", "debug"),
        ("an error of judgement, INFORMALLY", ""),
    ],
)
def test_a_level_is_read_from_the_text(text, level):
    assert line(1, text).level == level
