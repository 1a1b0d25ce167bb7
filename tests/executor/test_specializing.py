import io
import json
import time
import zipfile

from fissile.model.plans import Mount, NotReady, Variable
from tests.executor.processes import call, is_dead
from tests.support.waiting import until

DB = Mount(kind="secret", name="db")


async def test_a_warm_instance_is_specialized_and_the_pool_refilled(running):
    await running.environment(poolsize=2)
    await until(lambda: len([i for i in running.instances("generic") if i.address]) == 2)
    warm = {instance.id for instance in running.instances("generic")}
    (instance,) = await running.want(await running.function(code="def main(): return 'hi'"))
    assert instance.id in warm
    assert (instance.announces, instance.requested_by, instance.function) == (True, "test", "f")
    assert (await call(instance.address, "/healthz")).text == "hi"
    await until(lambda: len(running.instances("generic")) == 2)
    assert max(len(s) for s in running.history if not any(i.state == "ready" for i in s)) == 2

    await running.environment(poolsize=1)
    await until(lambda: len(running.instances("generic")) == 1)
    await running.bus.resources.delete("environments.default.python")
    await until(lambda: not running.instances("generic"))


async def test_a_package_gets_its_secrets_config_and_variables(running):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as package:
        package.writestr(
            "app.py",
            "import os, pathlib\n"
            "def files(name):\n"
            "    root = pathlib.Path(os.environ[name])\n"
            "    found = [path for path in root.rglob('*') if path.is_file()]\n"
            "    return {str(path.relative_to(root)): path.read_text() for path in found}\n"
            "def show():\n"
            "    own = {k: v for k, v in os.environ.items() if k.startswith(('A_', 'LD_PRE'))}\n"
            "    return [files('FISSILE_SECRETS_DIR'), files('FISSILE_CONFIGS_DIR'), own]\n",
        )
    await running.environment(container={"env": [{"name": "A_SHARED", "value": "env"}]})
    await running.secret("db", url=b"hush")
    await running.configmap("tuning", A_MODE="fast", LD_PRELOAD="no")
    tuning = Mount(kind="configmap", name="tuning", path="own/place")
    revision = await running.function(
        code=archive.getvalue(),
        entrypoint="app.show",
        mounts=(DB, tuning),
        variables=(
            Variable(name="", source=tuning),
            Variable(name="A_URL", source=DB, key="url"),
            Variable(name="A_TEXT", value="é"),
            Variable(name="A_NONE", source=DB, key="absent", optional=True),
        ),
    )
    assert json.loads(await running.answer(revision)) == [
        {"default/db/url": "hush"},
        {"own/place/A_MODE": "fast", "own/place/LD_PRELOAD": "no"},
        {"A_SHARED": "env", "A_MODE": "fast", "A_URL": "hush", "A_TEXT": "é"},
    ]
    assert "hush" not in repr(running.history)


async def test_version_1_ignores_the_entry_point(running):
    await running.environment(version=1)
    await until(lambda: running.instances("generic"))
    revision = await running.function(code="def main(): return __file__", entrypoint="other")
    assert (await running.answer(revision)).endswith("/userfunc/user")


async def test_a_changed_environment_replaces_its_instances(running):
    revision = await running.function(code="import os\ndef main(): return os.getenv('A', '')")
    (old,) = await running.want(revision)
    await running.environment(container={"env": [{"name": "A", "value": "new"}]})
    assert await running.end_of(old) == "its environment changed"
    assert await running.answer(revision) == "new"


async def test_each_failure_to_start_names_its_cause(running):
    await running.secret("binary", key=b"\xff")
    binary = Variable(name="A", source=Mount(kind="secret", name="binary"), key="key")
    for index, (settings, words) in enumerate(
        [
            ({"code": "raise KeyError('k')"}, "KeyError: 'k'"),
            ({"code": "x = 1"}, "has no function 'main'"),
            ({"code": "import os; os._exit(3)"}, "exited with status 3 while it loaded"),
            ({"mounts": (DB,)}, "no secret 'db'"),
            ({"variables": (binary,)}, "is not text"),
            ({"environment": "absent"}, "no environment 'absent'"),
            ({"strategy": "container", "environment": ""}, "needs Kubernetes"),
            ({"obstacle": NotReady(message="the build failed")}, "the build failed"),
        ]
    ):
        failure = await running.refusal(await running.function(f"f{index}", **settings))
        assert words in failure.message
        assert "\n" not in failure.message
    assert 'File "hello.py", line 1, in <module>' in running.failures[0].detail
    await until(lambda: not running.mirror.items)


async def test_a_slow_import_is_killed_at_the_specialization_timeout(running, tmp_path):
    await running.want(await running.function("other"))
    code = f"import os\nopen('{tmp_path}/pid', 'w').write(str(os.getpid()))\nwhile True: pass"
    failure = await running.refusal(await running.function(code=code, specialization_timeout=1))
    assert "did not load within 1 s" in failure.message
    await until(lambda: is_dead(int((tmp_path / "pid").read_text())))


async def test_a_failing_load_backs_off_until_it_passes(running, tmp_path):
    loads, cure = tmp_path / "loads", tmp_path / "cure"
    revision = await running.function(
        code=f"""
        import os, time
        print(time.monotonic(), file=open("{loads}", "a"), flush=True)
        assert os.path.exists("{cure}")
        def main(): return "cured"
        """
    )

    def loaded_twice():
        running.ask(revision)
        return any(failure.retry_after > 0.5 for failure in running.failures)

    await until(loaded_twice)
    cure.touch()
    assert await running.answer(revision) == "cured"
    first, second, third = map(float, loads.read_text().split())
    assert second - first >= 0.5
    assert third - second >= 1


async def test_a_fix_is_tried_at_once_whatever_the_backoff(running):
    await running.refusal(await running.function(code="raise ValueError"))
    fixed = await running.function()
    await running.want(fixed)
    assert fixed.id not in {failure.revision for failure in running.failures}


async def test_a_function_that_dies_after_loading_is_not_restarted_in_a_tight_loop(running):
    code = "import os, threading\nthreading.Timer(0.05, os._exit, [1]).start()\ndef main(): pass"
    await running.function(code=code, strategy="newdeploy", min_instances=1)
    await until(lambda: len(running.gone) >= 12)
    since = running.gone[11].time
    await until(lambda: len(running.gone) >= 13)
    assert time.time() - since >= 0.4
