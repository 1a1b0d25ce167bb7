"""An old import path gives the very objects of the new one."""

import importlib
import importlib.util
import pickle
import subprocess
import sys

import pytest

from fissile import moved


@pytest.mark.parametrize(("old", "new"), moved._MODULES.items())
def test_an_old_path_has_the_same_objects(old, new):
    before, now = importlib.import_module(old), importlib.import_module(new)
    assert before is now or hasattr(now, "__path__")
    assert all(getattr(before, it) is getattr(now, it) for it in dir(now) if it[0] != "_")


def test_a_module_of_a_moved_package_loads_once_even_if_the_old_path_comes_first():
    code = """
import fissile.bus.resources.environment as old
from fissile.bus.resources import function
import fissile.model.resources.environment as new
import fissile.model.resources.function
assert old is new and function is fissile.model.resources.function
assert new.__name__ == new.__spec__.name == "fissile.model.resources.environment"
"""
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)


def test_a_renamed_class_is_the_same_class_also_to_pickle():
    from fissile.model.plans import NotReady

    assert pickle.loads(b"cfissile.bus.plans\nObstacle\n.") is NotReady


@pytest.mark.parametrize("name", ["fissile.bus.nothing", "fissile.bus.resources.nothing"])
def test_a_module_that_never_existed_is_missing_under_the_name_that_was_asked(name):
    assert importlib.util.find_spec(name) is None
    with pytest.raises(ModuleNotFoundError, match=name):
        importlib.import_module(name)
