"""Reading a container's files, which are written here as on a node."""

import random
from contextlib import closing

import pytest

from fissile.components.logger.container import ContainerLog
from fissile.components.logger.files import ContainerFiles
from fissile.storage.logs.lines import Origin
from tests.support.kubernetes.node.logs import RotatingLog

ORIGIN = Origin("default", "f", "", "pod")
NOON = 1_893_499_200 * 10**9


def drain(files):
    return [entry.split(b" ", 3)[3] for entries in iter(files.read, []) for entry in entries]


@pytest.mark.parametrize("seed", range(10))
def test_each_line_is_read_once_through_rotations_and_restarts(tmp_path, seed):
    chance, run, read = random.Random(seed), 8, []
    written = [b"%d" % n for n in range(300)]
    with closing(ContainerFiles(tmp_path / "main")) as files:
        assert files.read() == []
        log = RotatingLog(tmp_path / "main" / f"{run}.log", size=400)
        for text in written:
            log.write(text + b"\n")
            if chance.random() < 0.02:
                log.close()
                run += 1
                log = RotatingLog(tmp_path / "main" / f"{run}.log", size=400)
            if chance.random() < 0.3 / (1 + 2 * seed):
                read += drain(files)
        log.close()
        assert read + drain(files) == written


def test_a_half_written_entry_waits_and_a_renamed_or_deleted_file_is_finished(tmp_path):
    live = tmp_path / "0.log"
    with closing(ContainerFiles(tmp_path)) as files, live.open("ab", buffering=0) as old:
        old.write(b"1 stdout F one\n2 stdout F t")
        assert drain(files) == [b"one"]
        live.rename(tmp_path / "0.log.20300101-120000")
        assert drain(files) == []
        old.write(b"wo\n")
        live.write_bytes(b"3 stdout F three\n")
        (tmp_path / "0.log.20300101-120000").unlink()
        assert drain(files) == [b"two", b"three"]


def test_entries_become_lines_from_where_the_last_logger_stopped():
    container = ContainerLog(ORIGIN, 1024, stored_until=NOON)
    lines = container.add(
        [
            b"2030-01-01T12:00:00Z stdout F stored already",
            b"2030-01-01T12:00:00.1Z stdout P \x1e[a] first ",
            b"2030-01-01T13:00:00.2+01:00 stderr F between",
            b"2030-13-01T12:00:00Z stdout F no such month",
            b"torn",
            b"2030-01-01T12:00:00.300000001Z stdout F half",
            b"2030-01-01T12:00:01Z stdout F",
        ]
    )
    assert [(one.time_ns - NOON, one.request_id, one.text) for one in lines] == [
        (200_000_000, "", "between"),
        (300_000_001, "a", "first half"),
        (1_000_000_000, "", ""),
    ]


def test_a_flood_is_limited_but_catching_up_is_not():
    def entries(seconds):
        return [b"2030-01-01T12:%02d:%02dZ stdout F line" % divmod(s, 60) for s in seconds]

    assert len(ContainerLog(ORIGIN, 1024, 0).add(entries(range(1000)))) == 1000
    flooded = ContainerLog(ORIGIN, 1024, 0)
    kept = flooded.add(entries([0] * 1000))
    (notice,) = flooded.idle(NOON + 2 * 10**9)
    assert len(kept) == 1000 - notice.dropped < 200
