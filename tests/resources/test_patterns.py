import itertools

import pytest

from fissile.model.errors import Invalid
from fissile.model.resources.patterns import Pattern


@pytest.mark.parametrize(
    ("template", "path", "parameters"),
    [
        ("/a", "/a", {}),
        ("/a", "/%61", {}),
        ("/a", "/a/", None),
        ("/a", "/A", None),
        ("/a/b", "/a%2Fb", None),
        ("/café", "/caf%C3%A9", {}),
        ("/files/{name}", "/files/a%2Fb", {"name": "a/b"}),
        ("/files/{name}", "/files/a%252Fb+c", {"name": "a%2Fb+c"}),
        ("/files/{name}", "/files/%FF%zz", {"name": "\ufffd%zz"}),
        ("/files/{name}", "/files/a/b", None),
        ("/files/{name}", "/files/", None),
        ("/{a}-{b}.json", "/%C3%A9-x%2fy.json", {"a": "é", "b": "x/y"}),
        ("/{a}.json", "/aXjson", None),
        ("/{id:[0-9]{2,3}}", "/123", {"id": "123"}),
        ("/{id:[0-9]{2,3}}", "/1234", None),
        ("/{id:[0-9]+}", "/12%0A", None),
        ("/{a:(x|y)+}/{b:p|q}", "/xy/q", {"a": "xy", "b": "q"}),
        (r"/{a:\}+}", "/%7D", {"a": "}"}),
        (r"/chat/{html:[a-z\.\/]+}", "/chat/a/b.c", {"html": "a/b.c"}),
        (r"/chat/{html:[a-z\.\/]+}", "/chat/a%2Fb.c", {"html": "a/b.c"}),
        (r"/chat/{html:[a-z\.\/]+}", "/chat%2Fa", None),
        ("/{a:.+}/{b}", "/x/y%2Fz", {"a": "x", "b": "y/z"}),
        ("/{a:[a-z]+}/b", "/a%2Fb", None),
    ],
)
def test_whole_paths(template, path, parameters):
    assert Pattern.parse(template).match(path) == parameters


@pytest.mark.parametrize(
    ("template", "path", "expected"),
    [
        ("/shop", "/shop", ({}, "")),
        ("/shop", "/shop/", ({}, "/")),
        ("/shop", "/sh%6Fp/a%20b/c%2Fd", ({}, "/a%20b/c%2Fd")),
        ("/shop", "/shopping", None),
        ("/shop", "/shop%2Fa", None),
        ("/shop/", "/shop", None),
        ("/shop/", "/shop/", ({}, "/")),
        ("/shop/", "/shop/a", ({}, "/a")),
        ("/t/{id}", "/t/a%2Fb/c%3F", ({"id": "a/b"}, "/c%3F")),
        ("/t/{id:[0-9]+}", "/t/12/%C3%A9", ({"id": "12"}, "/%C3%A9")),
        ("/t/{id:[0-9]+}", "/t/12x", None),
        ("/t/{id:[0-9]+}", "/t/12%2Fx", None),
        ("/t/{path:.+}/raw", "/t/a/b/raw/c", ({"path": "a/b"}, "/c")),
    ],
)
def test_prefixes(template, path, expected):
    assert Pattern.parse(template).match_prefix(path) == expected


@pytest.mark.parametrize("template", ["/{x}", "/{x}/", "/a/{x}", "/{x}/a", "/{x}/a/", "/{x}//a"])
def test_a_plain_variable_means_the_same_as_its_regex(template):
    plain, spelled_out = Pattern.parse(template), Pattern.parse(template.replace("}", ":[^/]+}"))
    pieces = itertools.chain(
        *(itertools.product(["/", "a", "%2F", "%0A"], repeat=n) for n in range(6))
    )
    paths = ["/" + "".join(path) for path in pieces]
    assert any(map(plain.match, paths))
    for path in paths:
        assert plain.match(path) == spelled_out.match(path), path
        assert plain.match_prefix(path) == spelled_out.match_prefix(path), path


def test_what_a_template_says_about_itself():
    pattern, literal = Pattern.parse("/u/v{userId}/{rest:.*}"), Pattern.parse("/u")
    assert (pattern.names, pattern.literal_head) == (("userId", "rest"), "/u/v")
    assert (pattern.is_literal, literal.is_literal, literal.literal_head) == (False, True, "/u")


def test_a_regex_that_would_backtrack_for_ever_finishes():
    assert Pattern.parse("/{a:(a+)+b}").match("/" + "a" * 5000) is None


@pytest.mark.parametrize(
    ("template", "column", "cause"),
    [
        ("a", 1, "start with /"),
        ("/a/{id", 4, "never closed"),
        ("/a/id}", 6, "closes nothing"),
        ("/{}", 3, "needs a name"),
        ("/{a b}", 3, "needs a name"),
        ("/{id}/{ID}", 8, "used twice"),
        ("/{a:}", 5, "give a regular expression"),
        ("/{a:[0-9}", 5, "missing ]"),
        ("/{a:x)(y}", 5, "RE2"),
        ("/{a:(?=x)}", 5, "RE2"),
        (r"/{a:\Qx}", 5, "RE2"),
        ("/{a:^x$}", 5, "never match"),
        ("/a?b=1", 3, "query"),
        ("/a\nb", 3, "must not hold"),
    ],
)
def test_a_bad_template_points_at_the_wrong_part(template, column, cause, capfd):
    with pytest.raises(Invalid, match=f"column {column}: .*{cause}"):
        Pattern.parse(template)
    assert capfd.readouterr().err == ""
