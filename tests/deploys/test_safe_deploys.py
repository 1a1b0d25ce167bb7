"""A function that serves moves only to a revision that has loaded."""

import base64
import itertools
import json
import threading
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
import yaml

from fissile.api import Fissile, NotServing
from fissile.executor.scheduler import MOST_TRIALS
from tests.controller.harness import manifest
from tests.support.flow import Flow
from tests.support.waiting import eventually

BROKEN = "import not_installed\n"


class Shop(Flow):
    def file(self, text, name="main.py"):
        (path := self.folder / name).write_text(text)
        return path

    def code(self, answer, prelude=""):
        return self.file(f"{prelude}def main():\n    return {answer}\n")

    def source(self, **files):
        with zipfile.ZipFile(path := self.folder / "source.zip", "w") as archive:
            for name, text in files.items():
                archive.writestr(name.replace("_", "."), text)
        return path

    def create(self, *flags, env="python"):
        self.platform.cli("fn", "create", "--name", self.name, "--env", env, *flags)
        return self

    def serve(self, *flags, answer="'old'", prelude=""):
        self.create("--code", self.code(answer, prelude), *flags)
        assert self.call()[0] == 200
        return self

    def update(self, *flags):
        return self.platform.cli("fn", "update", "--name", self.name, *flags, check=False)

    def condition(self, name):
        status = json.loads(self.api("GET", f"/v2/functions/{self.name}"))["status"]
        return next(it for it in status["conditions"] if it["type"] == name)

    def gate(self, name):
        """Code that waits until the gate is open."""
        path = str(self.folder / name)
        return f"import os, time\nwhile not os.path.exists({path!r}): time.sleep(0.01)\n"

    def counting(self):
        """Code that notes each load in the journal."""
        return f"import os\nprint(os.getpid(), file=open({str(self.folder / 'journal')!r}, 'a'))\n"


_numbers = itertools.count(1)


@pytest.fixture
def shop(platform):
    return Shop(platform, f"shop{next(_numbers)}")


@pytest.fixture(scope="module")
def building(platform):
    images = ("--image", "fission/python-env", "--builder", "fission/python-builder")
    platform.cli("env", "create", "--name", "building", *images)
    return "building"


@contextmanager
def load(shop):
    answers, done = [], threading.Event()

    def call():
        while not done.is_set():
            answers.append(shop.call())

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call) for _ in range(2)]
        try:
            yield answers
        finally:
            done.set()
    for caller in callers:
        caller.result()


def test_code_that_cannot_load_fails_the_command_and_the_old_code_serves(shop):
    failed = shop.serve().update("--code", shop.code("'new'", BROKEN))
    assert failed.returncode == 1
    assert "line 1, in <module>" in failed.stderr
    assert "No module named 'not_installed'" in failed.stderr
    assert shop.call() == (200, "old")
    assert shop.condition("Ready")["status"] == "True"
    behind = shop.condition("UpToDate")
    assert (behind["status"], behind["reason"]) == ("False", "LoadFailed")
    assert "not_installed" in behind["message"]
    checked = shop.platform.cli("check", check=False)
    assert (checked.returncode, behind["message"] in checked.stdout) == (1, True)
    for words in (("list",), ("get", "--name", shop.name)):
        assert f"'{shop.name}' is not up to date" in shop.platform.cli("fn", *words).stderr

    assert shop.update("--code", shop.code("'new'", BROKEN)).returncode == 1
    assert shop.update("--code", shop.code("'mended'")).returncode == 0
    assert shop.call() == (200, "mended")
    assert shop.condition("UpToDate")["status"] == "True"


@pytest.mark.parametrize("flags", [(), ("--onceonly",), ("--concurrency", 1)], ids=str)
def test_the_instance_that_loaded_takes_the_first_call(shop, flags):
    shop.serve(*flags)
    assert shop.update("--code", shop.code("str(os.getpid())", shop.counting())).returncode == 0
    (loaded,) = shop.journal()
    assert shop.call() == (200, str(loaded))


def test_a_function_that_has_scaled_to_zero_is_guarded_across_a_restart(start_platform):
    platform = start_platform()
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    shop = Shop(platform, "idle").serve("--idletimeout", 1)
    eventually(lambda: not platform.instance_pids("idle"))
    assert shop.update("--code", shop.code("'new'", BROKEN)).returncode == 1
    platform.stop()
    platform.start()
    assert shop.call() == (200, "old")
    assert shop.update("--fntimeout", 7).returncode == 1


def test_a_function_that_never_served_switches_at_once(shop):
    shop.create("--code", shop.code("'old'"))
    assert shop.update("--code", shop.code("'new'", BROKEN)).returncode == 0
    assert shop.call()[0] == 500


def test_no_check_switches_anyway(shop):
    assert shop.serve().update("--code", shop.code("'new'", BROKEN), "--no-check").returncode == 0
    assert shop.call()[0] == 500
    # A call just after the switch may be answered with the failure of the trial before it.
    eventually(lambda: shop.call()[0] == 500 and shop.condition("Ready")["reason"] == "LoadFailed")


def test_the_same_deploy_passes_once_its_cause_has(shop):
    needs_file = f"open({str(shop.folder / 'database')!r}).close()\n"
    assert shop.serve().update("--code", shop.code("'new'", needs_file)).returncode == 1
    shop.open("database")
    assert shop.update("--code", shop.code("'new'", needs_file)).returncode == 0
    assert shop.call() == (200, "new")


def test_a_load_survives_the_death_of_the_executor(shop):
    code = shop.serve().code("'new'", shop.counting() + shop.gate("go"))
    with ThreadPoolExecutor() as pool:
        updating = pool.submit(shop.update, "--code", code)
        shop.journal(1)
        assert shop.call() == (200, "old")
        assert shop.condition("UpToDate")["reason"] == "Loading"
        shop.platform.kill("executor")
        shop.open("go")
        assert updating.result().returncode == 0
    shop.platform.wait_ready()
    eventually(lambda: shop.call() == (200, "new"))


def test_code_and_settings_change_together_after_the_build(shop, building):
    first = shop.source(main_py="def old(): return 'old'")
    shop.create("--src", first, "--entrypoint", "main.old", env=building)
    assert shop.call() == (200, "old")
    wait = f'until [ -e {shop.folder}/built ]; do sleep 0.02; done; cp -r "$SRC_PKG" "$DEPLOY_PKG"'
    second = shop.source(main_py="def new(): return 'new'", build_sh=f"#!/bin/sh\n{wait}\n")
    with load(shop) as answers:
        flags = ("--src", second, "--entrypoint", "main.new", "--buildcmd", "./build.sh")
        assert shop.update(*flags).returncode == 0
        assert shop.condition("UpToDate")["reason"] == "Building"
        assert shop.call() == (200, "old")
        shop.open("built")
        eventually(lambda: shop.call() == (200, "new"))
    assert set(answers) <= {(200, "old"), (200, "new")}


def test_waiting_for_a_build_fails_if_its_result_cannot_load(shop, building):
    shop.create("--src", shop.source(main_py="def main(): return 'old'"), env=building)
    assert shop.call() == (200, "old")
    failed = shop.update("--src", shop.source(main_py=BROKEN), "--wait")
    assert (failed.returncode, "No module named 'not_installed'" in failed.stderr) == (1, True)
    assert shop.call() == (200, "old")


def test_spec_apply_renames_an_entry_point_and_refuses_a_broken_source(shop, building):
    specs = shop.folder / "specs"
    shop.platform.cli("spec", "init", "--specdir", specs)

    def apply(entrypoint, code):
        environment, named = {"environment": {"name": building}}, {"name": shop.name}
        source = {"type": "url", "url": "archive://code"}
        package = {"packageref": named, "functionName": f"main.{entrypoint}"}
        documents = [
            {"kind": "ArchiveUploadSpec", "name": "code", "include": ["*.py"]},
            manifest("Package", shop.name, source=source, **environment),
            manifest("Function", shop.name, package=package, **environment),
        ]
        documents[1:] = [it | {"apiVersion": "fission.io/v1"} for it in documents[1:]]
        (specs / "shop.yaml").write_text(yaml.safe_dump_all(documents))
        shop.file(f"{code}def {entrypoint}(): return {entrypoint!r}")
        return shop.platform.cli("spec", "apply", "--wait", "--specdir", specs, check=False)

    shop.file("", "helper.py")
    assert apply("old", "").returncode == 0
    assert shop.call() == (200, "old")
    with load(shop) as answers:
        assert apply("new", "").returncode == 0
        assert shop.call() == (200, "new")
        for _ in ("changed", "unchanged"):
            failed = apply("newer", BROKEN)
            assert (failed.returncode, "named 'not_installed'" in failed.stderr) == (1, True)
    assert {*answers, shop.call()} - {(200, "old")} == {(200, "new")}


def test_a_function_deleted_during_its_load_ends_the_command_and_the_instance(shop):
    code = shop.serve().code("'new'", shop.counting() + shop.gate("never"))
    with ThreadPoolExecutor() as pool:
        updating = pool.submit(shop.update, "--code", code)
        (loading,) = shop.journal(1)
        shop.platform.cli("fn", "delete", "--name", shop.name)
        assert "was deleted before it had loaded" in updating.result().stderr
    eventually(lambda: not psutil.pid_exists(loading))


def test_a_full_machine_makes_room_for_the_load(start_platform):
    platform = start_platform("--max-instances", "1")
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    shop = Shop(platform, "full").serve()
    with load(shop) as answers:
        assert "not_installed" in shop.update("--code", shop.code("'new'", BROKEN)).stderr
        assert shop.update("--code", shop.code("'new'")).returncode == 0
        assert shop.call() == (200, "new")
    assert set(answers) <= {(200, "old"), (200, "new")}


def secret(shop, verb, value):
    flags = ("--name", shop.name, "--from-literal", f"PORT={value}")
    return shop.platform.cli("secret", verb, *flags, check=False)


def with_secret(shop):
    secret(shop, "create", 1)
    reads = "import os\nPORT = int(os.environ['PORT'])\n"
    return shop.serve(
        "--env-from-secret", shop.name, "--idletimeout", 1, answer="str(PORT)", prelude=reads
    )


def test_a_secret_that_the_code_cannot_load_with_leaves_an_old_instance(shop):
    failed = secret(with_secret(shop), "update", "eighty")
    assert (failed.returncode, "invalid literal" in failed.stderr) == (1, True)
    idle = Shop(shop.platform, f"{shop.name}-idle").serve("--idletimeout", 2)
    eventually(lambda: not shop.platform.instance_pids(idle.name))
    assert shop.call() == (200, "1")
    assert secret(shop, "update", 80).returncode == 0
    assert shop.call() == (200, "80")


def test_a_secret_reaches_the_old_code_while_a_broken_update_waits(shop):
    assert with_secret(shop).update("--code", shop.code("'new'", BROKEN)).returncode == 1
    rotated = secret(shop, "update", 2)
    assert (rotated.returncode, "keeps its previous revision" in rotated.stderr) == (0, True)
    assert shop.call() == (200, "2")


def test_naming_a_missing_secret_keeps_the_old_revision(shop):
    assert shop.serve().update("--secret", shop.name).returncode == 0
    assert shop.call() == (200, "old")
    assert shop.condition("UpToDate")["reason"] == "SecretNotFound"
    secret(shop, "create", 1)
    assert shop.condition("UpToDate")["status"] == "True"


def test_an_environment_that_cannot_run_the_code_leaves_it_serving(shop):
    shop.platform.cli("env", "create", "--name", shop.name, "--image", "fission/python-env")
    shop.create("--code", shop.code("'old'"), env=shop.name)
    assert shop.call() == (200, "old")
    change = ("env", "update", "--name", shop.name, "--image", "fission/go-env")
    with load(shop) as answers:
        shop.platform.cli(*change, check=False)
        assert shop.condition("UpToDate")["status"] == "False"
    assert {*answers, shop.call()} == {(200, "old")}


def test_no_version_is_published_of_what_cannot_load(shop):
    shop.serve("--versioning", "auto")

    def versions():
        found = json.loads(shop.api("GET", "/v2/functionversions"))
        return sum(it["spec"]["functionName"] == shop.name for it in found)

    assert shop.update("--code", shop.code("'new'", BROKEN)).returncode == 1
    assert versions() == 1
    assert shop.update("--code", shop.code("'new'")).returncode == 0
    assert versions() == 2


def test_a_large_apply_loads_a_few_at_a_time_and_names_what_failed(shop):
    names = [f"{shop.name}-{number}" for number in range(MOST_TRIALS + 3)]
    flows = [Flow(shop.platform, name) for name in names]
    client = Fissile(shop.platform.api, shop.platform.token)

    def apply(prelude):
        code = (prelude + "def main(): return 'ok'").encode()
        literal = {"type": "literal", "literal": base64.b64encode(code).decode()}
        spec = {"environment": {"name": "python"}}
        package = {"package": {"packageref": {"name": shop.name}}}
        resources = [("Package", shop.name, spec | {"deployment": literal})]
        resources += [("Function", name, spec | package) for name in names]
        client.apply(
            *(
                {
                    "apiVersion": "fission.io/v1",
                    "kind": kind,
                    "metadata": {"name": name},
                    "spec": it,
                }
                for kind, name, it in resources
            )
        )

    apply("")
    assert {flow.call() for flow in flows} == {(200, "ok")}
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(apply, shop.counting() + shop.gate("go") + BROKEN)
        shop.journal(MOST_TRIALS)
        assert {flow.call() for flow in flows} == {(200, "ok")}
        assert len(shop.journal()) == MOST_TRIALS
        shop.open("go")
        with pytest.raises(NotServing, match="4 more did not load either") as failure:
            applying.result()
    assert all(name in str(failure.value) for name in names)


def test_updates_of_every_sort_under_load_fail_no_call_and_no_event(shop):
    shop.serve().trigger()
    sorts = itertools.cycle(
        [
            lambda n: (0, "--code", shop.code(f"'take {n}'")),
            lambda n: (0, "--env-var", f"TAKE={n}"),
            lambda n: (1, "--code", shop.code(f"'broken {n}'", BROKEN)),
            lambda n: (0, "--code", shop.code(f"'take {n}'"), "--fntimeout", 30 + n),
            lambda n: (1, "--code", shop.code(f"'broken {n}'", "import os; os._exit(3)\n")),
            lambda n: (0, "--code", shop.code(f"'take {n}'"), "--requestsperpod", 1 + n % 4),
        ]
    )
    with load(shop) as answers:
        for number in range(12):
            status, *flags = next(sorts)(number)
            shop.publish_lines(range(20))
            assert shop.update(*flags).returncode == status
    assert Counter(status for status, _ in answers).keys() == {200}
    assert not any("broken" in text for text in {text for _, text in answers} | set(shop.data(240)))
    assert shop.settled().activity()["failures"] == 0
