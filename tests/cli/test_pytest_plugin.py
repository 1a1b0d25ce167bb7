"""The pytest plug-in, as a user's project meets it."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.guide import Guide

MORE = """\
import pytest

from fissile.api import Fissile, NotFound

left = []

def test_leaves_things_behind(fissile):
    fissile.apply_specs("specs")
    Fissile().publish("leftover", "x")
    left.append(fissile.submit("shop-hello", delay=3600))

def test_finds_none_of_them(fissile):
    with pytest.raises(NotFound):
        fissile.invoke("shop-hello")
    assert fissile.read("leftover") == []
    with pytest.raises(NotFound):
        fissile.result(left[0])

def test_fails(fissile):
    fissile.apply_specs("specs")
    assert fissile.invoke("shop-hello", query={"name": "Grace"}).status == 418
"""


def test_a_new_project_and_the_docs_examples_pass_on_an_empty_fissile(offline, nats_program):
    offline("init --name shop")
    Path("tests/test_more.py").write_text(MORE)
    program, test = Guide("client").block("Fissile("), Guide("testing").block("apply_specs")
    Path("tests/test_page.py").write_text(f"{test}\ndef test_program(fissile): exec({program!r})")
    # Were it used, the tests would fail: nothing listens there.
    variables = {"FISSION_URL": "127.0.0.1:1", "FISSILE_NATS_SERVER": nats_program}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--basetemp=scratch", "tests"],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert "1 failed, 6 passed" in done.stdout, done.stdout + done.stderr
    assert "shop-hello: greeting Grace" in done.stdout
    assert "greeting Ada" not in done.stdout
    assert not list(Path("scratch").glob("*/data/server.json"))
