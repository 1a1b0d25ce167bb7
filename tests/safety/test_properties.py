"""What holds for every name, route parameter, filter and envelope."""

import contextlib
import json
import operator
import re
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from fissile.bus.wire import read_headers, write_headers
from fissile.components.controller.admission.drafting import source_package_name
from fissile.kube.names import dns_label, from_kube, to_kube
from fissile.model.envelope import Envelope, check_header
from fissile.model.errors import Invalid
from fissile.model.names import check_name, check_topic, topic_matches
from fissile.model.resources.filters import parse_filter
from fissile.model.resources.function import Function
from fissile.model.resources.patterns import Pattern
from fissile.model.signer import Signer
from fissile.storage.lanes.dead_letters import Selection
from fissile.storage.topics import topic_stream, topic_subject
from tests.safety.properties import seeded

ends = st.sampled_from("a0")
names = ends | st.builds("{}{}{}".format, ends, st.text("a0-_", max_size=61), ends)
topics = st.lists(st.text("aA-_", min_size=1, max_size=45), min_size=1, max_size=3).map(".".join)
nearly_names = st.text("aA0-_.*> /\\\n\r\0é٣", max_size=5)
texts = st.text("aZ0 %/?#+.:\"'\\{}\0\t\n\r\f\x7f\x85\xa0é\u2028\uffff😀")
DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


@seeded(300)
@given(nearly_names)
def test_what_passes_as_a_name_is_one_token_of_a_subject_and_one_part_of_a_path(text):
    with contextlib.suppress(Invalid):
        assert re.fullmatch(r"[-\w]+", check_name(text), re.ASCII)
    with contextlib.suppress(Invalid):
        assert re.fullmatch(r"topics(\.[-\w]+)+", topic_subject(check_topic(text)), re.ASCII)
    with contextlib.suppress(Invalid):
        subject = Selection(namespace=text, function=text, trigger=text).subject()
        assert re.fullmatch(r"fissile\.dead\.([-\w]+)\.\1\.\*\.\1\.\*", subject, re.ASCII)


@seeded(100)
@given(names, names)
def test_names_stay_apart_in_keys_and_on_kubernetes(one, other):
    assert Function.key_for(one, other).split(".")[1:] == [one, other]
    assert from_kube(to_kube(one)) == one
    assert re.fullmatch(rf"{DNS_LABEL}(\.{DNS_LABEL})*", to_kube(one))
    label = dns_label(one, other)
    assert re.fullmatch(f"(?=[a-z].{{,62}}$){DNS_LABEL}", label)
    assert (label == dns_label(other, one)) == (one == other)
    assert (check_name(source_package_name(one)) == source_package_name(other)) == (one == other)


@seeded(100)
@given(topics)
def test_topics_that_look_alike_have_folders_of_their_own_on_any_disk(topic):
    alike = {topic, topic.swapcase(), topic.replace(".", "-"), topic.replace("_", "-"), topic + "a"}
    folders = {topic_stream(it).lower() for it in alike}
    assert len(folders) == len(alike)
    assert all(re.fullmatch("[-a-z0-9]{1,64}", it) for it in folders)


@seeded(100)
@given(
    st.lists(st.sampled_from("ab*"), max_size=3),
    st.sampled_from("ab*>"),
    st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=4).map(".".join),
)
def test_a_wildcard_means_what_it_means_to_nats(start, last, topic):
    meaning = r"\.".join({"*": "[^.]+", ">": ".+"}.get(part, part) for part in (*start, last))
    assert topic_matches(".".join((*start, last)), topic) == bool(re.fullmatch(meaning, topic))


@seeded(100)
@given(texts.filter(bool), texts.filter(bool), st.sampled_from(["", ":[^/]+"]))
def test_any_text_comes_through_a_route_as_its_parameter(one, other, regex):
    pattern = Pattern.parse(f"/a/{{one{regex}}}/é/{{other}}")
    path = "/".join(quote(part, safe="") for part in ("", "a", one, "é", other))
    assert pattern.match(path) == {"one": one, "other": other}
    assert pattern.match_prefix(path + "/b%2Fc") == ({"one": one, "other": other}, "/b%2Fc")
    assert pattern.match(path + "/b") is None


DATA = {"a": 1, "b": 2, "c": 3}
SIGNS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
# Each is a filter's text, and what Python makes of it.
comparisons = st.builds(
    lambda key, sign, n: (f"data.{key} {sign} {n}", getattr(operator, SIGNS[sign])(DATA[key], n)),
    st.sampled_from(list(DATA)),
    st.sampled_from(list(SIGNS)),
    st.integers(0, 4),
)
filters = st.recursive(
    comparisons,
    lambda inner: st.one_of(
        inner.map(lambda it: (f"!({it[0]})", not it[1])),
        st.builds(
            lambda a, b, c: (f"({a[0]}) || ({b[0]}) && ({c[0]})", a[1] or (b[1] and c[1])),
            *[inner] * 3,
        ),
    ),
    max_leaves=9,
)


@seeded(100)
@given(filters, texts)
def test_a_filter_agrees_with_python_and_takes_any_text_in_quotes(written, text):
    body = json.dumps(DATA | {"text": text}).encode()
    assert parse_filter(written[0]).matches({}, body) == written[1]
    quoted = re.sub(r'["\\]', r"\\\g<0>", text)
    assert parse_filter(f'data.text == "{quoted}"').matches({}, body)


@seeded(100)
@given(st.text("aZ-:_ ", min_size=1, max_size=3), texts.map(str.strip), texts, texts)
def test_an_envelope_crosses_the_bus_unchanged(name, value, cause, request):
    headers, signer = {}, Signer(b"key")
    with contextlib.suppress(Invalid):
        check_header(name, value)
        headers = {name: value}
    sent = Envelope(b"body", headers, id="one", cause=cause, request=request, depth=1)
    _, received = read_headers(write_headers(sent.pack("topics.a", signer)))
    assert Envelope.unpack("topics.a", received, b"body", signer) == sent
    assert Envelope.unpack("topics.b", received, b"body", signer).depth == 0
