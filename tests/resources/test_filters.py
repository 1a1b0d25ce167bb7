import random

import orjson
import pytest

from fissile.model.errors import Invalid
from fissile.model.resources import filters
from fissile.model.resources.filters import FieldPath, parse_filter

HEADERS = {"X-Kind": "order", "x-count": "12", "X-Test": "True", "Ce-Type": "shop.order.created"}
ORDER = {
    "total": 100,
    "vip": True,
    "note": None,
    "zip": "01234",
    "user-id": "7",
    "a b": "é😀",
    "limit": 99.5,
    "tags": ["new", 1],
    "items": [{"sku": "a"}, {"sku": "z9"}],
}
BODY = orjson.dumps(ORDER)


@pytest.mark.parametrize(
    "text",
    [
        'headers.X-Kind == "order" && (data.total > 100 || data.items[0].sku in ["a","b"])'
        " && !has(data.test)",
        "header.x-kind = order and not json.total < 100 AND body.vip",
        "headers['CE-TYPE'] == shop.order.created",
        "headers.X-Count > 9 && headers.X-Count == 12 && headers.X-Count == '12'",
        "headers.X-Count < data.total && headers.X-Test",
        "data.total == 1e2 && 99 < data.total && data.total > data.limit",
        "data.zip == 01234 && data.user-id == '7'",
        r'data["a b"] == "\u00e9\ud83d\ude00"',
        "data.note == null && has(data.note) && has(data) && has(headers.x-test)",
        "data.absent != 1 && data.absent not in [1, a]",
        "'new' in data.tags && 'sku' in data.items.0",
        r"data.items[-1].sku.matches('^z\d$')",
        "headers.Ce-Type.startsWith('shop.') && data.zip.endsWith('34') && data.zip.contains('12')",
        "data.vip || data.total == 1 && data.total == 2",
    ],
)
def test_filters_that_match(text):
    assert parse_filter(text).matches(HEADERS, BODY) is True
    assert parse_filter(f"!({text})").matches(HEADERS, BODY) is False


@pytest.mark.parametrize(
    "text",
    [
        "headers.X-Kind == Order",
        "headers.X-Kind > 5",
        "data.vip == 1",
        "data.vip > 0",
        "true in data.tags",
        "data.user-id == 7",
        "data.total",
        "data.absent == null",
        "data.absent == data.other",
        "data.absent < 5 || data.absent >= 5",
        "has(data.items[2]) || has(data.total.x) || has(data.zip[0])",
        "data.total.startsWith('1')",
        "data.total in []",
    ],
)
def test_filters_that_do_not(text):
    assert parse_filter(text).matches(HEADERS, BODY) is False


@pytest.mark.parametrize("body", [b"", b"\xff\0", b"{", b"5", b"null", b"[" * 5000], ids=len)
def test_a_body_without_the_field_fails_only_its_own_test(body):
    assert not parse_filter("data.total > 0").matches(HEADERS, body)
    assert parse_filter("data.total > 0 || headers.x-kind == order").matches(HEADERS, body)


def test_awkward_events_do_not_raise():
    assert parse_filter("data.total == 100").matches({}, b"\xef\xbb\xbf" + BODY)
    assert parse_filter("headers.a.matches('x')").matches({"a": "\udcffx"}, b"")
    assert not parse_filter("headers.a > 1").matches({"a": "9" * 5000 + "x"}, b"")
    deep = b"[" * 1020 + b"%d" + b"]" * 1020
    assert not parse_filter("data[0] == data[1]").matches({}, b"[%s,%s]" % (deep % 1, deep % 2))


def test_the_body_is_parsed_once_and_only_if_needed(monkeypatch):
    parses, loads = [], orjson.loads
    monkeypatch.setattr(filters.orjson, "loads", lambda body: parses.append(body) or loads(body))
    either = parse_filter("has(headers.X-Kind) || data.vip && data.total > 1")
    assert (either.matches(HEADERS, BODY), parses) == (True, [])
    assert (either.matches({}, BODY), parses) == (True, [BODY])
    assert (either.reads_body, parse_filter("headers.a == data").reads_body) == (True, False)


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("", 1, "expected headers.NAME or data.FIELD"),
        ("total > 5", 1, "expected headers.NAME or data.FIELD"),
        ("1 == 1", 1, "one side must be"),
        ("data.a ==", 10, "expected a value"),
        ("data.a === 1", 10, "expected a value"),
        ("data.a == 1 & data.b", 13, "expected && or"),
        ("(data.a == 1", 13, r"expected \)"),
        ("data.a == 'x", 11, "never closed"),
        ("data.a == \u201cx\u201d", 11, "curly quote"),
        ("data..a", 6, "a name after the dot"),
        ("data.a[x]", 8, "an index"),
        ("data.a in 5", 11, r"expected \["),
        ("data.a in [data.b]", 12, "a list holds only"),
        ("data.a.begins('x')", 8, "unknown method"),
        ("data.a.matches('(')", 16, "RE2"),
        ("headers[0] == a", 1, "a header's name"),
        ("(" * 2000, 34, "nested"),
        ("!" * 2000, 34, "nested"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_filter_points_at_the_wrong_part(text, column, cause):
    with pytest.raises(Invalid, match=f"column {column}: .*{cause}"):
        parse_filter(text)


def test_the_caret_sits_under_the_wrong_part():
    with pytest.raises(Invalid) as refused:
        parse_filter("data.vip && " * 20 + "oops")
    _, excerpt, caret = str(refused.value).splitlines()
    assert excerpt[caret.index("^") :] == "oops"


def test_length_is_bounded_but_a_long_chain_is_not_nesting():
    assert parse_filter("&&".join(["data.vip"] * 400)).matches({}, BODY)
    with pytest.raises(Invalid, match="at most 4096"):
        parse_filter("&&".join(["data.vip"] * 500))


def test_any_text_is_refused_or_evaluates():
    places = ["data", "data.tags", "data.items[0]", "data.note", "headers.x-count", "data.zip"]
    words = [*places * 3, "==", "<", ">=", "in", "&&", "!", "(", ")", "[", "]", "1", "'a'", "null"]
    words += ["has(", ".matches(", ",", ".", "\\", "'", "1e999"]
    rng = random.Random(1)
    outcomes = set()
    for _ in range(20_000):
        try:
            accepted = parse_filter(
                rng.choice(["", " "]).join(rng.choices(words, k=rng.randint(1, 5)))
            )
        except Invalid:
            continue
        outcomes.add(accepted.matches(HEADERS, BODY))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("total", 100),
        ("items[1].sku", "z9"),
        ("$.user-id", "7"),
        ('["a b"]', "é😀"),
        ("total.x", None),
        ("tags[5]", None),
    ],
)
def test_field_paths(path, value):
    assert FieldPath.parse(path).find(ORDER) == value


@pytest.mark.parametrize("path", ["", "$", "a.", "a b", "a[", "a.b()"])
def test_bad_field_paths(path):
    with pytest.raises(Invalid, match="bad field path"):
        FieldPath.parse(path)
