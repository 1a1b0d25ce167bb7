import gzip
import os
import random
import subprocess
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fissile.fetcher.archives import Limits, check_archive, read_member, unpack
from fissile.fetcher.packing import pack
from fissile.fetcher.roots import root_for_command, root_for_entrypoint
from fissile.model.errors import Invalid, TooLarge
from tests.support.archives import Link, files_in, names_in, tar_of, zip_of

both_formats = pytest.mark.parametrize("make", [zip_of, tar_of])
CLEAN = {"main.py": b"x = 1\n", "data/größe 1.txt": b"a\r\nb"}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "upload").write_bytes(content)
        return tmp_path / "upload"

    return save


@pytest.fixture
def unpacked(saved, tmp_path):
    def run(content):
        check_archive(saved(content))
        unpack(saved(content), tmp_path / "out")
        return tmp_path / "out"

    return run


@pytest.fixture
def refused(saved, tmp_path):
    def run(content, message, error=Invalid, **limits):
        with pytest.raises(error, match=message):
            check_archive(saved(content), Limits(**limits))
        with pytest.raises(error, match=message):
            unpack(saved(content), tmp_path / "out", Limits(**limits))
        assert names_in(tmp_path) == ["upload"]

    return run


@pytest.mark.parametrize("compression", ["zip", "", "gz", "bz2", "xz"])
def test_archives_are_recognised_by_content(unpacked, compression):
    content = zip_of(CLEAN) if compression == "zip" else tar_of(CLEAN, compression)
    assert files_in(unpacked(content)) == CLEAN


@pytest.mark.parametrize(
    "content",
    [b"", b"def main(): pass\r\n", b"BZh = 1", b"PK = 2", gzip.compress(b"data" * 999, mtime=0)],
)
def test_anything_else_stays_one_file(unpacked, content):
    assert unpacked(content).read_bytes() == content


@both_formats
@pytest.mark.parametrize(
    "name", ["../x", "a/../../x", "..\\x", "/x", "\\x", "C:\\x", "__MACOSX/../../x"]
)
def test_a_path_that_climbs_out_is_refused(refused, make, name):
    refused(make({"first.py": "", name: "x"}), "leads out of the archive")


@both_formats
@pytest.mark.parametrize("target", ["../..", "../../upload", "b/../../../upload", "/", "..\\..\\x"])
def test_a_link_that_points_out_is_refused(refused, make, target):
    refused(make({"first.py": "", "a/link": Link(target)}), "'a/link' points out")


@both_formats
def test_nothing_is_written_through_a_link(refused, make):
    refused(make({"here": Link("."), "here/up": Link("..")}), "'here' as a link and as a folder")


@both_formats
def test_links_that_stay_inside_are_kept(unpacked, make):
    out = unpacked(make({"bin/tool": Link("../lib/tool.js"), "lib/tool.js": "run"}))
    assert (out / "bin/tool").is_symlink()
    assert (out / "bin/tool").read_text() == "run"


def test_a_hard_link_is_a_copy_of_an_earlier_file(refused, unpacked):
    def link(target):
        return {"type": tarfile.LNKTYPE, "linkname": target}

    refused(tar_of({"b": link("../upload")}), "leads out")
    refused(tar_of({"b": link("missing")}), "points to no file")
    refused(tar_of({"a": "x" * 600, "b": link("a")}), "unpacks to more", TooLarge, size=1000)
    assert files_in(unpacked(tar_of({"a": "x", "b": link("a")}))) == {"a": b"x", "b": b"x"}


@pytest.mark.parametrize("kind", [tarfile.FIFOTYPE, tarfile.CHRTYPE, tarfile.BLKTYPE])
def test_special_files_are_refused(refused, kind):
    refused(tar_of({"a": "", "b": {"type": kind}}), "'b' is a device, pipe or socket")


@both_formats
def test_limits_count_what_is_really_there(refused, unpacked, make):
    zeros = bytes(6 << 20)
    refused(make({"a": zeros, "b": zeros}), "limit of 8 MiB", TooLarge, size=8 << 20)
    refused(make({"__MACOSX/a": zeros, "b": ""}), "limit of 1 MiB", TooLarge, size=1 << 20)
    refused(make({f"f{n}": "" for n in range(11)}), "limit of 10 files", TooLarge, entries=10)
    refused(make({"a/b/c/d/e/f": ""}), "limit of 5 files", TooLarge, entries=5)
    assert files_in(unpacked(make({"a": zeros}))) == {"a": zeros}


def test_a_zip_that_understates_its_size_is_refused(refused):
    size = 3 << 20
    honest = zip_of({"a": bytes(size)})
    refused(honest.replace(size.to_bytes(4, "little"), (10).to_bytes(4, "little")), "damaged")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zip_of(CLEAN)[:-30], "damaged"),
        (tar_of(CLEAN)[:-6], "damaged"),
        (tar_of(CLEAN)[:20], "damaged"),
        (tar_of(CLEAN, "")[:1024], "damaged"),
        (zip_of({}), "holds no files"),
        (zip_of({"a/": "", ".DS_Store": ""}), "holds no files"),
        (zip_of({"a": "", "a/b": ""}), "as a file and as a folder"),
        (zip_of({"x" * 256: ""}), "too long"),
        (zip_of(CLEAN, zipfile.ZIP_BZIP2), "with deflate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_archive_is_refused(refused, content, message):
    refused(content, message)


@both_formats
def test_damage_anywhere_is_refused_or_harmless(saved, make):
    chance = random.Random(1)
    refusals = 0
    for _ in range(400):
        content = bytearray(make(CLEAN))
        content[chance.randrange(len(content))] ^= chance.randrange(1, 256)
        try:
            check_archive(saved(content))
        except (Invalid, TooLarge):
            refusals += 1
    assert refusals > 100


paths = st.lists(st.sampled_from(["a", "b", "..", ".", ""]), min_size=1, max_size=3).map("/".join)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(paths, st.just("x") | paths.map(Link), min_size=1, max_size=4))
def test_no_mix_of_names_and_links_reaches_outside(files):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        (folder / "upload").write_bytes(tar_of(files))
        with suppress(Invalid):
            unpack(folder / "upload", folder / "out")
        for path in {*folder.rglob("*")} - {folder / "upload"}:
            assert Path(os.path.realpath(path)).is_relative_to(folder / "out")


def test_a_zip_from_windows_gives_the_same_files(unpacked):
    files = {
        "data\\": "",
        "data\\größe 1.txt": "a\r\nb",
        "main.py": "x = 1\n".encode("utf-16"),
        "requirements.txt": "six\r\n".encode("utf-16"),
        "dev-requirements.txt": "ruff\n".encode("utf-8-sig"),
        "build.sh": "#!/bin/sh\r\necho built\r\n".encode("utf-8-sig"),
        "tools\\run": "#!/bin/sh\r\necho ran\r\n".encode("utf-16"),
    }
    out = unpacked(zip_of(files))
    assert files_in(out) == CLEAN | {
        "requirements.txt": b"six\r\n",
        "dev-requirements.txt": b"ruff\n",
        "build.sh": b"#!/bin/sh\necho built\n",
        "tools/run": b"#!/bin/sh\necho ran\n",
    }
    assert subprocess.check_output(out / "build.sh") == b"built\n"
    assert subprocess.check_output(out / "tools/run") == b"ran\n"
    assert not os.access(out / "main.py", os.X_OK)


def test_a_zip_from_macos_gives_the_same_files(unpacked):
    # Decomposed, and in UTF-8 without the flag that says so.
    name = "data/gro\u0308ße 1.txt".encode()
    stand_in = "?" * len(name)
    litter = {"__MACOSX/._main.py": "", ".DS_Store": "", "data/._x": ""}
    content = zip_of({"main.py": "x = 1\n", stand_in: "a\r\nb", **litter})
    assert files_in(unpacked(content.replace(stand_in.encode(), name))) == CLEAN


def test_a_lone_source_file_is_mended_too(unpacked):
    source = "# -*- coding: utf-16 -*-\r\ngreeting = 'grüß'\r\n".encode("utf-16")
    exec(unpacked(source).read_bytes(), scope := {})
    assert scope["greeting"] == "grüß"


def test_data_and_payloads_are_not_mended(unpacked):
    files = {"table.csv": "a,b\r\n".encode("utf-16"), "setup.sh": b"#!/bin/sh\r\n\0\1\r\n"}
    assert files_in(unpacked(zip_of(files))) == files


@both_formats
def test_a_member_is_read_by_its_name_after_unpacking(saved, make):
    requirements = "six\n".encode("utf-16")
    wrapped = saved(make({"app\\requirements.txt": requirements, "app\\lib\\a.py": "a"}))
    assert read_member(wrapped, "requirements.txt") == b"six\n"
    assert read_member(wrapped, "app/requirements.txt") == b"six\n"
    assert read_member(wrapped, "a.py") is None
    nested = saved(make({"docs/requirements.txt": "sphinx", "main.py": ""}))
    assert read_member(nested, "requirements.txt") is None
    assert read_member(saved(b"x = 1"), "requirements.txt") is None


@pytest.mark.parametrize(
    ("files", "entrypoint", "root"),
    [
        ({"hello/hello.py": ""}, "hello.main", "hello"),
        ({"hello/hello.py": ""}, "hello.hello.main", "."),
        ({"hello/hello.py": "", "hello/__init__.py": ""}, "hello.main", "hello"),
        ({"hello/hello.py": "", "hello/__init__.py": "def main(): ..."}, "hello.main", "."),
        ({"hello/__init__.py": "from .app import *"}, "hello.main", "."),
        ({"my app/main.py": ""}, "", "my app"),
        ({"v1/shop/api.py": ""}, "shop.api.main", "v1"),
        ({"v1/shop/api.py": ""}, "api.main", "v1/shop"),
        ({"hello/run.sh": ""}, "hello/run.sh", "."),
        ({"hello/run.sh": ""}, "run.sh", "hello"),
        ({"hello/index.js": ""}, "hello/index.handler", "."),
        ({"hello/hello.py": "", "other.py": ""}, "hello.main", "."),
        ({"hello/hello.py": ""}, "x" * 5000 + ".\0", "hello"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_entrypoint_decides_about_a_top_folder(unpacked, files, entrypoint, root):
    tree = unpacked(zip_of(files))
    assert root_for_entrypoint(tree, entrypoint) == tree / root


@pytest.mark.parametrize(
    ("command", "root"),
    [
        ("./build/make.sh", "."),
        ("sh build/make.sh", "."),
        ("make -C build", "."),
        ("./make.sh", "build"),
        ("sh make.sh .", "build"),
        ("build", "build"),
    ],
)
def test_the_command_decides_about_a_top_folder(unpacked, command, root):
    tree = unpacked(zip_of({"build/make.sh": ""}))
    assert root_for_command(tree, command.split()) == tree / root


def test_packing_keeps_files_modes_and_links_but_not_times(tmp_path):
    folder = tmp_path / "built"
    (folder / "empty").mkdir(parents=True)
    (folder / "tool").write_text("run")
    (folder / "tool").chmod(0o700)
    (folder / "link").symlink_to(folder / "tool")
    pack(folder, tmp_path / "first", top="app")
    os.utime(folder / "tool", (0, 0))
    pack(folder, tmp_path / "second", top="app")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()

    unpack(tmp_path / "first", tmp_path / "out")
    out = tmp_path / "out/app"
    assert (out / "link").readlink() == Path("tool")
    assert os.access(out / "tool", os.X_OK)
    assert (out / "empty").is_dir()
