"""Backups of a folder at rest, and what `backup` and `restore` refuse."""

import gzip
import io
import json
import random
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from fissile.supervisor.folder import FORMAT, DataFolder


def contents(folder):
    paths = Path(folder).rglob("*")
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def home(offline):
    with closing(DataFolder(Path("home").absolute())) as folder:
        folder.claim()
        folder.credentials()
        folder.token("the token")
    (folder.bus / "streams/empty").mkdir(parents=True)
    (folder.bus / "streams/1.blk").write_bytes(random.Random(1).randbytes(100_000))
    (folder.work / "cache").write_text("can be made again")
    return folder


def forge(*entries, version=FORMAT):
    label = json.dumps({"format": version, "version": "9.9", "created": "then"}).encode()
    with tarfile.open("forged.tar.gz", "w:gz") as tar:
        for name, kind in (("fissile-backup.json", tarfile.REGTYPE), *entries):
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, ".."
            entry.size = len(label) if entry.isfile() else 0
            tar.addfile(entry, io.BytesIO(label))
    return "forged.tar.gz"


def test_the_lasting_files_come_back_and_stay_private(offline, home):
    offline("backup saved.tar.gz")
    Path("new").mkdir()
    assert "FISSILE_HOME=" in offline("restore saved.tar.gz --data-dir new").out
    kept = {k: v for k, v in contents("home").items() if not k.startswith(("work", "lock"))}
    assert contents("new") == kept
    for path in (Path("saved.tar.gz"), *Path("new").rglob("*")):
        assert not path.stat().st_mode & 0o077, path
    assert sorted(path.name for path in Path().iterdir()) == ["home", "new", "saved.tar.gz"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("backup home/token", "already exists"),
        ("backup absent/saved", "no folder absent"),
        ("backup home/bus/saved", "inside the data"),
        ("backup saved --data-dir other", "has never run"),
        ("restore absent --data-dir new", "no such file"),
        ("restore home/token --data-dir new", "not a backup"),
        ("restore home/token", "not an empty folder"),
    ],
)
def test_a_refusal_changes_nothing(offline, home, line, said):
    before = contents(".")
    assert said in offline.error(line)
    assert contents(".") == before


@pytest.mark.parametrize("line", ["backup saved", "check --pre"])
def test_a_folder_of_a_newer_format_is_refused_untouched(offline, home, line):
    home.mark(FORMAT + 1)
    before = contents(".")
    done = offline.run(line)
    assert done.status == 1
    assert "upgrade Fissile" in done.out + done.err
    assert contents(".") == before


def test_a_backup_of_a_newer_format_names_its_release(offline):
    file = forge(("bus", tarfile.DIRTYPE), version=FORMAT + 1)
    assert "upgrade Fissile to 9.9" in offline.error("restore", file)
    assert not Path("home").exists()


def test_a_folder_that_is_held_but_has_no_server_to_pause(offline, home):
    with closing(home):
        home.claim()
        assert "starting or stopping" in offline.error("backup saved")


def test_a_folder_whose_data_is_on_an_outside_bus(offline, home):
    (home.bus / "streams/1.blk").unlink()
    assert "nats account backup" in offline.error("backup saved")


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:-3],
        lambda whole: whole[:50_000] + bytes([whole[50_000] ^ 1]) + whole[50_001:],
        lambda whole: gzip.compress(b"other"),
        lambda whole: b"",
    ],
    ids=["half", "no checksum", "one bit", "other content", "empty"],
)
def test_a_damaged_backup_restores_nothing(offline, home, damage):
    offline("backup saved")
    Path("saved").write_bytes(damage(Path("saved").read_bytes()))
    assert "not a backup" in offline.error("restore saved --data-dir new")
    assert not Path("new").exists()


@pytest.mark.parametrize(
    "entry",
    [
        ("bus/../../beside", tarfile.REGTYPE),
        ("bus/link", tarfile.SYMTYPE),
        ("bus/link", tarfile.LNKTYPE),
        ("nats.conf", tarfile.REGTYPE),
    ],
)
def test_an_entry_that_no_backup_has_is_refused(offline, entry):
    assert "as no backup does" in offline.error("restore", forge(("bus", tarfile.DIRTYPE), entry))
    assert list(contents(".")) == ["forged.tar.gz"]


def test_keep_leaves_the_newest_and_touches_nothing_else(offline, home):
    Path("kept").mkdir()
    old = [f"fissile-2020010{day}T000000Z.tar.gz" for day in (1, 2, 3)]
    for name in (*old, "fissile-mine.tar.gz"):
        Path("kept", name).touch()
    assert offline("backup kept --keep 2").out.count("deleted") == 2
    (new,) = set(contents("kept")) - {*old, "fissile-mine.tar.gz"}
    assert set(contents("kept")) == {new, old[2], "fissile-mine.tar.gz"}
    offline(f"restore kept/{new} --data-dir new")


def test_a_folder_stands_for_its_newest_backup_and_a_wrong_name_gets_a_list(offline, home):
    Path("kept").mkdir()
    assert "kept has no backup" in offline.error("restore kept --data-dir new")
    old = "fissile-20200101T000000Z.tar.gz"
    offline("backup kept --keep 2")
    (new,) = contents("kept")
    for name in (old, "fissile-mine.tar.gz"):
        Path("kept", name).touch()
    assert f"has {new}, {old}" in offline.error("restore kept/monday --data-dir new")
    offline("restore kept --data-dir new")
    assert contents("new/bus") == contents("home/bus")
