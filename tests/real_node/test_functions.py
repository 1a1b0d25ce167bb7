"""Every image starts and does its work."""

import hmac
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.builder.projects import wheel
from tests.real_node.installation import PATIENCE, SLOW, patiently
from tests.real_node.rig.guest import HOST
from tests.real_node.rig.images import REPOSITORY, SERVED

EXAMPLES = REPOSITORY / "examples/languages"


def test_a_function_answers_from_a_warm_pod(fissile):
    fissile.cli("env", "create", "--name=python", "--image=fission/python-env", "--poolsize=1")
    patiently(lambda: fissile.pods("fission-function"))
    fissile.cluster.kubectl(
        "wait",
        "--namespace=fission-function",
        "pods",
        "--all",
        "--for=condition=Ready",
        "--timeout=10m",
    )
    (warm,) = fissile.pods("fission-function")
    fissile.deploy("hello", "import os\ndef main(): return f'{os.getuid()} {os.uname().nodename}'")
    assert fissile.call("/hello") == (200, f"10001 {warm['metadata']['name']}")


def compiled(language, folder):
    """On the machine, as the guest takes minutes to compile Go's standard library."""
    source = shutil.copy(EXAMPLES / language / "words.go", folder / "source")
    built = folder / f"words.{'wasm' if language == 'wasm' else 'bin'}"
    variables = os.environ | {"SRC_PKG": str(source), "DEPLOY_PKG": str(built)}
    build = [sys.executable, "-P", REPOSITORY / "environments" / language / "build.py"]
    subprocess.run(build, env=variables, cwd=folder, check=True)
    return built


@pytest.mark.parametrize(
    ("language", "given"),
    [(language, "code") for language in ("node", "go", "python-fastapi", "binary", "wasm")]
    + [(language, "src") for language in ("node", "go", "binary", "wasm")],
)
def test_the_example_counts_words(fissile, tmp_path, language, given):
    """A source goes through its builder's pod."""
    example = next((EXAMPLES / language.removeprefix("python-")).glob("words.*"))
    if example.suffix == ".go" and (language, given) != ("go", "src"):
        example = compiled(language, tmp_path)
    fissile.add_environment(language)
    where = f"--env={language}", f"--{given}={example}", "--url=/words", "--method=POST"
    fissile.cli("function", "create", "--name=words", "--wait", *where, *SLOW)
    status, text = fissile.call("/words", "one two three", {"Content-Type": "text/plain"})
    assert status == 200, text
    assert json.loads(text) == {"words": 3}


def test_a_build_gets_its_dependency_from_an_index(fissile, tmp_path):
    (index := SERVED / "index/greeting").mkdir(parents=True, exist_ok=True)
    wheel(index, "greeting", "1.0", "TEXT = 'thanks'")
    (source := tmp_path / "source").mkdir()
    wanted = f"--index-url http://{HOST}/index\n--trusted-host {HOST}\ngreeting==1.0\n"
    (source / "requirements.txt").write_text(wanted)
    (source / "main.py").write_text("import greeting\ndef main(): return greeting.TEXT")
    fissile.add_environment("python")
    where = "--env=python", f"--src={source}", "--entrypoint=main.main", "--url=/thank"
    fissile.cli("function", "create", "--name=thank", "--wait", *where, *SLOW)
    assert fissile.call("/thank") == (200, "thanks")


def test_an_app_runs_a_workflow(fissile, tmp_path):
    (project := tmp_path / "shop").mkdir()
    # `deploy` installs them on the machine too, so they must not name the guest's addresses.
    wheel(project, "greeting", "1.0", "TEXT = 'thanks'")
    (project / "requirements.txt").write_text("--no-index\n./greeting-1.0-py3-none-any.whl\n")
    code = (REPOSITORY / "tests/kubernetes/installed/app.py").read_text()
    spec = {"InvokeStrategy": {"ExecutionStrategy": {"SpecializationTimeout": PATIENCE}}}
    slow = f"timeout={PATIENCE}, idle_timeout=3600, spec={spec}"
    code = code.replace('App("shop")', f'App("shop", {slow})').replace("=50", f"={PATIENCE}")
    (project / "shop.py").write_text(code)
    secret = {"metadata": {"name": "shop-hook"}, "stringData": {"key": "k"}}
    fissile.cluster.apply({"apiVersion": "v1", "kind": "Secret"} | secret)
    fissile.cli("deploy", project)

    order = b'{"id": "a7", "cents": 250}'
    signed = {"X-Hub-Signature-256": f"sha256={hmac.new(b'k', order, 'sha256').hexdigest()}"}
    assert fissile.call("/shop/orders", order)[0] == 401
    assert fissile.call("/shop/orders", order, signed) == (200, '"thanks 250"')
    begun = "fn", "state", "get", "--name=shop-charge", "--key=begun"
    patiently(lambda: "a7" in fissile.cli(*begun, check=False).stdout)
    assert fissile.call("/shop/orders/a7/approval", b"") == (200, '["first first"]')
    fissile.cli("undeploy", project)
