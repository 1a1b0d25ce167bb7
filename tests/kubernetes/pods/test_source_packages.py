"""Builds in pods."""

import asyncio
import json

from tests.builder.projects import LIKE_A_VENV, LISTS_FILES, PROBED, tool_wheel
from tests.controller.harness import (
    environment,
    function,
    literal,
    package,
    route,
    zipped,
)
from tests.kubernetes.pods.rig import NAMESPACE
from tests.support.waiting import until


async def built(rig, name, environment_name, script, command="./build.sh"):
    source = zipped(
        {"main.py": "def main(): return open('/userfunc/deployarchive/made').read()"} | script
    )
    spec = {"source": literal(source), "buildcmd": command, "environment": environment_name}
    await rig.apply(package(name, **spec))

    async def finished():
        status = (await rig.read(f"packages/{name}"))["status"]
        return status["buildstatus"] in ("succeeded", "failed") and status

    return await until(finished, 60)


async def test_each_build_has_a_pod_of_its_own(rig):
    await rig.apply(
        environment("building", builder={"image": "fission/python-builder"}),
        environment("alien-builder", builder={"image": "other/builder"}),
        environment("no-builder", builder={"image": "no/such"}),
    )
    good = {"build.sh": '#!/bin/sh\necho making\nid -u > made\ncp -r "$SRC_PKG" "$DEPLOY_PKG"'}
    made, failed, foreign, missing = await asyncio.gather(
        built(rig, "made", "building", good),
        built(rig, "failed", "python", {"build.sh": "#!/bin/sh\necho oops >&2\nexit 4"}),
        built(rig, "foreign", "alien-builder", {}, command=""),
        built(rig, "missing", "no-builder", good),
    )
    assert (made["buildstatus"], "making\n" in made["buildlog"]) == ("succeeded", True)
    assert "oops\nThe build failed: ./build.sh exited with status 4" in failed["buildlog"]
    assert (foreign["buildstatus"], "ran build\n" in foreign["buildlog"]) == ("succeeded", True)
    assert "cannot pull the image 'no/such'" in missing["buildlog"]
    assert (await rig.why_not_ready("environments/no-builder"))["reason"] == "ImagePullFailed"
    assert await rig.pods(role="builder", state="claimed") == []
    await rig.delete("packages/missing")
    await rig.apply(environment("no-builder"))

    async def cleared():
        conditions = (await rig.read("environments/no-builder"))["status"]["conditions"]
        return {condition["status"] for condition in conditions} == {"True"}

    await until(cleared)
    await rig.apply(
        function("made", environment="building"), route("made", "/made", functionref="made")
    )
    assert (await rig.call("made")).text == "10001\n"


async def test_dependencies_and_large_files_reach_pods(rig, tmp_path):
    tool_wheel(tmp_path)
    [wheel] = tmp_path.iterdir()
    files = PROBED | {wheel.name: wheel.read_bytes(), "files.py": LISTS_FILES}
    files["requirements.txt"] = f"--no-index\n./{wheel.name}"
    first = await built(rig, "layered", "python", files, command="")
    assert first["buildstatus"] == "succeeded", first["buildlog"]
    second = await built(rig, "edited", "python", files | {"new.py": ""}, command="")
    assert "Reusing layer" in second["buildlog"]
    assert "in pod" not in second["buildlog"]

    large = [{"name": "model"} | literal(b"12345")]
    large.append({"name": "words", "unpack": True} | literal(zipped({"en": "tea"})))
    foreign = {"image": "other/runtime", "language": "python"}
    await rig.apply(
        function("edited"),
        function("filed", "edited", "files.main", files=large),
        environment("alien-python", runtime=foreign),
        package("alien", source=literal(zipped(files)), environment="alien-python"),
        function("alien", environment="alien-python"),
        *(route(name, f"/{name}", functionref=name) for name in ("edited", "filed", "alien")),
    )
    assert json.loads((await rig.call("edited")).text) == LIKE_A_VENV
    assert (await rig.call("filed")).text == "model 5, words/en 3"
    [load] = json.loads((await rig.call("alien")).text)["loads"]
    assert {"main.py", "tool"} < set(load["code"])


async def test_fissions_images_build_and_run_by_name(rig):
    images = {"runtime": {"image": "fission/dotnet8-env:1.2"}}
    await rig.apply(environment("net", builder={"image": "fission/dotnet8-builder"}, **images))
    status = await built(rig, "net", "net", {}, command="")
    assert (status["buildstatus"], "ran build\n" in status["buildlog"]) == ("succeeded", True)
    await until(lambda: rig.pods(envName="net", envNamespace=NAMESPACE))

    await rig.apply(function("net", environment="net"), route("net", "/net", functionref="net"))
    for event in ("start", "end"):
        answer = (await rig.call("net", wsevent=event)).json
        assert (answer["user"], answer["fetcher"]) == (0, 200)
    uid = (await rig.read("functions/net"))["metadata"]["uid"]
    assert await rig.pods(functionUid=uid, environmentName="net", managed="false")


async def test_another_image_that_needs_root_is_told_the_setting_and_works_with_it(rig):
    async def attempt(**more):
        parts = {"runtime": "other/dotnet8-env", "builder": "other/dotnet8-builder"}
        parts = {part: {"image": image, **more} for part, image in parts.items()}
        await rig.apply(environment("own", **parts))
        return await built(rig, "own-source", "own", {}, command="")

    setting = "podspec.securityContext to {runAsUser: 0, runAsNonRoot: false}"
    assert f"spec.builder.{setting}" in (await attempt())["buildlog"]
    await rig.deploy("own", "x", "own")
    assert f"spec.runtime.{setting}" in (await rig.call("own")).text
    assert f"spec.runtime.{setting}" in (await rig.why_not_ready("functions/own"))["message"]

    root = {"securityContext": {"runAsUser": 0, "runAsNonRoot": False}}
    assert (await attempt(podspec=root))["buildstatus"] == "succeeded"
    assert (await rig.call("own")).json["user"] == 0
