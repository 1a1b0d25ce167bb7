"""The reader of manifests, on whatever it may be given."""

import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from fissile.environments.python.fissile_manifests import ManifestError, read_manifest

NAMES = ["requirements.txt", "pyproject.toml", "uv.lock", "pylock.toml", "main.py", "base.txt"]
LINES = [
    *("# /// script", "# ///", "#", '# dependencies = ["a"]', "# dependencies = 1", "# [tool]"),
    *("[project]", "project = 1", "[tool]", "uv = 1", "[build-system]", "dynamic = 1"),
    *('dynamic = ["dependencies"]', 'dependencies = ["a"]', "requires-python = 3.12"),
    *("-r base.txt", "-r requirements.txt", "-r ../x", "-r .", "-c \0", "-r " + "x" * 300, "a \\"),
]
TEXTS = st.lists(st.sampled_from(LINES) | st.text(max_size=4), max_size=6).map("\n".join)


def read(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        return read_manifest(Path(folder).resolve())


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.dictionaries(st.sampled_from(NAMES), TEXTS))
def test_any_files_are_read_or_refused_in_words(files):
    with suppress(ManifestError):
        assert read(files).name in ("", "script", *files)


def test_an_included_file_counts_and_its_comments_do_not():
    def identity(base):
        return read({"requirements.txt": "-r base.txt", "base.txt": base}).identity

    assert identity("a\n") == identity("# Why\r\n\r\n  a  # Because") != identity("a==1")
    assert identity("a @ https://x/a.zip#one") != identity("a @ https://x/a.zip#two")


def test_the_manifests_that_lose_are_named():
    pyproject = '[project]\ndependencies = ["b"]'
    files = {"requirements.txt": "a", "pyproject.toml": pyproject, "uv.lock": ""}
    manifest = read(files | {"requirements-dev.txt": "pytest"})
    assert manifest.name == "requirements.txt"
    assert [warning.split()[0] for warning in manifest.warnings] == ["pyproject.toml", "uv.lock"]
