"""Reading spec folders, which needs no server."""

import base64
import io
import json
import re
import unicodedata
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fissile.client.changes import Changes
from fissile.model.errors import Invalid
from fissile.specs.applying import add_manifests
from fissile.specs.documents import parse_documents
from fissile.specs.folder import read_folder
from fissile.specs.writing import to_yaml

SPEC = """\
kind: ArchiveUploadSpec
name: Code
include:
- mon café/*
exclude:
- test_*.py
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: code
spec:
  environment: {name: python}
  deployment:
    url: archive://Code
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: hello
  annotations:
    note: |
      déjà
      vu
spec:
  environment: {name: python}
  functionTimeout: 7
  package:
    packageref: {name: code}
"""


@pytest.fixture
def spec(offline):
    offline("spec init")
    Path("mon café").mkdir()
    for name in ("a.py", "b.py", "test_a.py"):
        Path("mon café", name).write_text("def main(): pass\n")
    path = Path("specs/app.yaml")
    path.write_text(SPEC, encoding="utf-8")
    return path


def items(**options):
    manifests = read_folder(Path("specs"), **options)
    with Changes() as changes:
        add_manifests(changes, manifests)
    manifests.raise_errors()
    return [item["resource"] for item in changes.items]


def parse(text):
    return [document.content for document in parse_documents(text, "f.yaml", print)]


AS_SAVED = {
    "crlf": SPEC.replace("\n", "\r\n").encode(),
    "bom": SPEC.encode("utf-8-sig"),
    "powershell": SPEC.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": SPEC.encode("utf-16-be"),
    "windows-1252": SPEC.encode("cp1252"),
    "joined files": SPEC.replace("---\n", "\ufeff---\n").encode(),
    "empty documents": ("---\n# nothing\n---\n{}\n---\n" + SPEC + "---\n---\n").encode(),
    "rulers": SPEC.replace("---", "-" * 20).encode(),
    "other case": re.sub(r"(?m)^ *(?!note)\w+:", lambda key: key[0].upper(), SPEC).encode(),
    "backslashes": SPEC.replace("é/*", "é\\*").encode(),
    "decomposed accent": SPEC.replace("café", unicodedata.normalize("NFD", "café")).encode(),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_means_the_same_however_it_was_saved(spec, form):
    clean = items()
    assert clean[1]["metadata"]["annotations"] == {"note": "déjà\nvu\n"}
    spec.write_bytes(AS_SAVED[form])
    assert items() == clean


def test_exclude_is_honoured(spec):
    packed = base64.b64decode(items()[0]["spec"]["deployment"]["literal"])
    assert zipfile.ZipFile(io.BytesIO(packed)).namelist() == ["a.py", "b.py"]


def test_validate_needs_no_server(spec, offline):
    done = offline("spec validate")
    assert " * 1 Functions\n" in done.out
    assert done.out.endswith("Validation Successful\n")
    assert "specs/app.yaml:26: Function 'hello': spec.environment.name" in done.err


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("Timeout: 7", "Timeout: soon", ":27: Function 'hello': spec.functionTimeout: must be"),
        ("{name: code}", "{name: cod}", ":29: Function 'hello': spec.package.packageref.name"),
        ("archive://Code", "archive://code", ":15: Package 'code': spec.deployment.url"),
        ("mon café/*", "absent/*", ":3: archive 'Code' is empty"),
        ("- mon café/*", "- {a: b}", ":4: include[0]: must be a path"),
        ("kind: Function", "kind: Funtion", ":18: kind: 'Funtion' is not known; did you mean"),
        ("kind: Function\n", "", ":17: kind: is required"),
        (
            "  functionTimeout",
            "\tfunctionTimeout",
            ":27: is not valid YAML: it is indented with a tab",
        ),
        ("  functionTimeout", "\xa0 functionTimeout", ":27: is indented with a no-break space"),
        ("kind: Function", "kind:\xa0Function", ":18: is not valid YAML: it has a no-break space"),
        ("kind: Arch", "```yaml\nkind: Arch", ":1: is not valid YAML: it has a Markdown fence"),
        ("Timeout: 7", "Timeout: \x07", ":27: holds a control character"),
        ("Timeout: 7", "Timeout: {{ .Values.timeout }}", ":27: a key must be plain text"),
        ("Code\n---\n", "Code\n", ":17: kind is given twice"),
    ],
)
def test_an_error_names_its_file_line_and_field(spec, offline, old, new, said):
    spec.write_text(SPEC.replace(old, new), encoding="utf-8")
    assert f"specs/app.yaml{said}" in offline.error("spec validate")


def test_two_definitions_of_one_name_name_both_files(spec, offline):
    Path("specs/more").mkdir()
    Path("specs/more/copy.yml").write_text(SPEC, encoding="utf-8")
    said = offline.error("spec validate")
    assert (
        "specs/more/copy.yml:2: archive 'Code' is defined twice: also in specs/app.yaml:2" in said
    )
    assert "copy.yml:20: Function 'hello' is defined twice: also in specs/app.yaml:20" in said
    Path("specs/.specignore").write_bytes("more/\r\n".encode("utf-16"))
    offline("spec validate")


def test_what_is_not_understood_is_warned_about(spec, offline):
    spec.write_text(SPEC.replace("functionTimeout", "functionTimout") + "---\nkind: Service\n")
    said = offline("spec validate").err
    assert "app.yaml:27: Function 'hello': unknown field spec.functionTimout is ignored" in said
    assert "Ignoring unknown type Service in specs/app.yaml:31" in said


def test_an_object_with_no_namespace_takes_its_references_along(spec):
    def namespaces(**options):
        return [
            (one["metadata"]["namespace"], one["spec"]["environment"]["namespace"])
            for one in items(namespace="here", **options)
        ]

    named = SPEC.replace("{name: python}", "{name: python, namespace: old}")
    spec.write_text(named.replace("  name: code\n", "  name: code\n  namespace: old\n"))
    assert namespaces() == [("old", "old"), ("here", "here")]
    assert namespaces(force_namespace=True) == [("here", "here")] * 2


def test_aliases_and_merges_work_and_text_stays_as_written():
    text = "a: &a {x: no, y: 007, z: 12:30}\nb: {<<: *a, y: 2024-01-02, mode: 0644, on: true}"
    assert parse(text)[0]["b"] == {
        "x": "no",
        "y": "2024-01-02",
        "z": "12:30",
        "mode": 420,
        "on": True,
    }


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
STAIRS = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
WALLS = f"a: &a {'x' * 2**20}\nb: [{'*a,' * 100}]"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (LAUGHS, "with its aliases written out"),
        (WALLS, "with its aliases written out"),
        (STAIRS, "nested more than 64"),
        ("[" * 100, "nested more than 64"),
        ("[" * 100_000, "nest"),
        ("a: &a [*a]", "names no anchor"),
        ("a: !Ref b", "the tag !Ref is not known"),
    ],
    ids=["laughs", "walls", "stairs", "brackets", "endless brackets", "cycle", "tag"],
)
def test_yaml_is_bounded(text, said):
    with pytest.raises(Invalid, match=rf"f\.yaml:\d+: .*{said}"):
        parse(text)


def test_a_huge_file_is_refused(spec, offline):
    spec.write_bytes(b"#" * (16 * 2**20 + 1))
    assert "specs/app.yaml: is over 16 MiB" in offline.error("spec validate")


TEXTS = st.text(max_size=12) | st.sampled_from(
    ["---x", "a\n---b\n", "<<", "0o7", "~", "1e3", "\xa0"]
)
VALUES = st.recursive(
    TEXTS | st.integers(-(2**62), 2**62) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.dictionaries(TEXTS, VALUES, min_size=1, max_size=3))
def test_what_the_cli_writes_is_read_back_the_same(document):
    assert parse(to_yaml(document)) == [document]
    assert parse(json.dumps(document, indent=2)) == [document]
