"""The guides that each do one job from start to end."""

import re

import pytest

from fissile.testing.emptying import empty
from tests.support.transcript import Reader, pattern_of

GUIDES = "signed-webhook saga fan-out per-customer-limits debouncing stages-and-ci"


@pytest.mark.parametrize("name", [*GUIDES.split(), "test-and-debug", "backlog"])
def test_the_reader_sees_what_the_guide_shows(platform, tmp_path, name):
    empty(platform)
    Reader(platform, tmp_path).follow(name)


def test_only_times_and_what_a_page_leaves_out_may_differ():
    pattern = re.compile(pattern_of("...\nbill 99 of 100, after 2.1ms\n..."))
    assert pattern.fullmatch("STEP\nbill   99 of 100, after 3s\n")
    assert not pattern.fullmatch("STEP\nbill 98 of 100, after 3s\n")
    assert not pattern.fullmatch("STEP\nno bill 99 of 100, after 3s\n")
