import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fissile.model.plans import Route, Target
from fissile.model.resources.patterns import Pattern
from fissile.router.routes.index import PathIndex
from fissile.router.routes.table import RouteTable


def route(name, path, **fields):
    usual = {"namespace": "default", "methods": ("GET",), "target": Target(namespace="default")}
    return Route(name=name, path=path, **usual | fields)


def prefix(name, path, **fields):
    return route(name, path, is_prefix=True, **fields)


def table_of(*routes):
    table = RouteTable()
    for each in routes:
        table.put(each)
    return table


def names(table, path, host=""):
    return [match.route.name for match in table.find(host.encode(), path.encode())]


def test_order_of_kinds_beats_age():
    table = table_of(
        prefix("short", "/a", created=1),
        prefix("long", "/a/b", created=2),
        route("exact", "/a/b/c", created=3),
        prefix("host-short", "/a", host="h", created=4),
        prefix("host-long", "/a/b/", host="h", created=5),
        route("host-exact", "/a/{x}/c", host="h", created=6),
    )
    for_all = ["exact", "long", "short"]
    assert names(table, "/a/b/c", "h") == ["host-exact", "host-long", "host-short", *for_all]
    assert names(table, "/a/b/c", "h:80") == for_all


def test_ties_go_by_age_then_namespace_then_name():
    table = table_of(
        route("literal", "/a/b", created=2),
        route("z", "/a/{x}", created=1, namespace="a"),
        route("b", "/{x}/b", created=1),
        prefix("a", "/a/b", created=1),
    )
    assert names(table, "/a/b") == ["z", "a", "b", "literal"]


@pytest.mark.parametrize("order", [1, -1])
def test_prefixes_that_start_alike_keep_apart(order):
    table = table_of(*[prefix("shop", "/shop"), prefix("shopping", "/shopping")][::order])
    for name in ("shop", "shopping"):
        (match,) = table.find(b"", f"/{name}/cart".encode())
        assert (match.route.name, match.path) == (name, b"/cart")
    assert names(table, "/shopp") == []


@pytest.mark.parametrize(
    ("template", "fits", "misses"),
    [
        (route("r", "/a"), ["/a", "/%61"], ["/a/", "/A", "//a", "/a/b"]),
        (route("r", "/a/b"), ["/a/b"], ["/a%2Fb"]),
        (route("r", "/café"), ["/caf%C3%A9", "/café"], ["/caf%E9"]),
        (route("r", "/100%"), ["/100%25"], ["/100"]),
        (prefix("r", "/p"), ["/p", "/p/", "/p/a/b"], ["/px", "/p%2Fa"]),
        (prefix("r", "/p/"), ["/p/", "/p/a"], ["/p"]),
        (route("r", "/f/{name}.json"), ["/f/a.json"], ["/f/.json", "/f/a/b.json"]),
        (route("r", r"/chat/{html:[a-z\.\/]+}"), ["/chat/a/b.html"], ["/chat/", "/chat/1"]),
        (route("r", "/{id:[0-9]{2}}/x"), ["/12/x"], ["/123/x", "/12/y"]),
        (prefix("r", "/t/{id:[0-9]+}/api"), ["/t/1/api", "/t/1/api/a"], ["/t/a/api", "/t/1/apix"]),
    ],
)
def test_what_fits(template, fits, misses):
    table = table_of(template)
    assert [path for path in fits + misses if names(table, path)] == fits


def test_encoded_slash_stays_inside_a_parameter():
    (match,) = table_of(route("r", "/files/{file-NAME}")).find(b"", b"/files/a%2Fb")
    lines = b"X-Fission-Params-File-Name: a/b\r\nX-Fissile-Route: /files/{file-NAME}\r\n"
    assert (match.path, match.parameter_lines) == (b"/", lines)


def test_changes_show_at_once():
    table = table_of(route("r", "/a", created=2))
    assert names(table, "/a") == ["r"]
    older = route("older", "/{x}", created=1)
    table.put(older)
    assert names(table, "/a") == ["older", "r"]
    table.remove(older)
    table.remove(older)
    assert names(table, "/a") == ["r"]
    table.put(route("r", "/b", host="h"))
    assert (names(table, "/a"), names(table, "/b"), names(table, "/b", "h")) == ([], [], ["r"])


def test_a_bad_template_costs_only_its_own_route():
    table = table_of(route("good", "/a"), route("bad", "/b"), route("bad", "/{open"))
    assert (len(table), names(table, "/a"), names(table, "/b")) == (1, ["good"], [])


@pytest.mark.parametrize(
    ("template", "is_prefix", "path"),
    [
        ("/api/r#", False, "/api/r77"),
        ("/api/r#", True, "/api/r77/a/b"),
        ("/{tenant}/r#/{id}", False, "/t/r77/1"),
        ("/r#/{rest:.+}", False, "/r77/a/b"),
        ("/{tenant:[a-z]+}/r#", True, "/t/r77/a"),
    ],
)
def test_index_offers_one_route_of_ten_thousand(template, is_prefix, path):
    index = PathIndex()
    for number in range(10_000):
        index.add(template.replace("#", str(number)), is_prefix, number)
    assert list(index.candidates(path)) == [77]
    for number in range(10_000):
        index.remove(template.replace("#", str(number)), is_prefix, number)
    assert not index


@st.composite
def routes(draw):
    shapes = ["a", "b", "", "é", "{#}", "a{#}", "{#:[ab]+}", "{#:.*}", "{#:[ab/]+}b", "{#:a{1}}"]
    segments = draw(st.lists(st.sampled_from(shapes), min_size=1, max_size=3))
    path = "".join(f"/{text.replace('#', f'v{place}')}" for place, text in enumerate(segments))
    name, host = draw(st.sampled_from("pqrstuvw")), draw(st.sampled_from(["", "", "h"]))
    return route(name, path, host=host, is_prefix=draw(st.booleans()))


PATHS = [
    "/" + "/".join(segments)
    for count in (1, 2, 3)
    for segments in itertools.product(["a", "ab", "", "%62", "a%2Fb", "%C3%A9"], repeat=count)
]


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), routes()), min_size=4, max_size=12))
def test_table_finds_what_trying_every_route_finds(changes):
    table, present = RouteTable(), {}
    for stays, each in changes:
        if stays:
            table.put(each)
            present[each.name] = each, Pattern.parse(each.path)
        else:
            table.remove(each)
            present.pop(each.name, None)
        names(table, each.path)
    for host, path in itertools.product(["", "h"], PATHS):
        expected = [
            name
            for name, (each, pattern) in present.items()
            if each.host in ("", host)
            and (pattern.match_prefix if each.is_prefix else pattern.match)(path) is not None
        ]
        assert sorted(names(table, path, host)) == sorted(expected)
