import os
import re
import subprocess
from pathlib import Path

import pytest

from fissile.api import Fissile
from fissile.client import Client
from fissile.model.resources.methods import METHODS

HELLO = "def main():\n    return 'hello'\n"


def names(cli, kind):
    return [one["metadata"]["name"] for one in cli.json(f"{kind} list")]


def commit_all():
    for arguments in ("init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm a"):
        subprocess.run(["git", *arguments.split()], check=True)


@pytest.fixture
def project(cli, namespace):
    """A spec folder that the create commands wrote."""
    Path("app").mkdir()
    Path("app/main.py").write_text(HELLO)
    Path("app/util.py").touch()
    cli("spec init")
    for line in (
        "env create py --image fission/python-env --poolsize 0",
        "secret create db --from-literal password=x",
        "configmap create shop --from-literal currency=EUR",
        "pkg create code --env py --deploy 'app/*'",
        "fn create hello --pkg code --entry main.main --secret db --configmap shop",
        f"route create hello --function hello --url /{namespace}",
        "tt create yearly --function hello --cron @yearly",
        f"mqt create words --function hello --topic {namespace}",
    ):
        assert cli(f"{line} --spec").out.startswith("Saving ")


def test_apply_makes_everything_once_and_destroy_removes_it(cli, project, namespace):
    assert sorted(path.name for path in Path("specs").iterdir()) == [
        "README",
        "configmap-shop.yaml",
        "env-py.yaml",
        "fission-deployment-config.yaml",
        "function-hello.yaml",
        "mqtrigger-words.yaml",
        "package-code.yaml",
        "route-hello.yaml",
        "secret-db.yaml",
        "timetrigger-yearly.yaml",
    ]
    planned = cli("spec apply --dry-run").out
    assert "1 function would be created: hello\n" in planned
    assert planned.endswith("(dry run - no changes made)\n")
    assert names(cli, "fn") == []
    done = cli("spec apply --wait")
    assert done.err == ""
    assert done.out.splitlines() == [
        "1 secret created: db",
        "1 configmap created: shop",
        "1 environment created: py",
        "1 package created: code",
        "1 function created: hello",
        "1 HTTPTrigger created: hello",
        "1 TimeTrigger created: yearly",
        "1 MessageQueueTrigger created: words",
    ]
    assert cli("fn test hello").out == "hello"
    os.utime("app/main.py", (0, 0))
    assert cli("spec apply").out == "Everything up to date.\n"
    Path("app/main.py").write_text(HELLO.replace("hello", "changed"))
    assert cli("spec apply").out == "1 package updated: code\n"
    assert cli("fn test hello").out == "changed"
    assert cli("spec list").out.startswith("Functions:\nNAME  ENV EXECUTORTYPE")
    assert f"Deleted Function {namespace}/hello\n" in cli("spec destroy").out
    assert cli.json("spec list") == []
    assert names(cli, "env") == ["python"]


def test_spec_flags_refuse_what_would_spoil_the_folder(cli, project):
    before = {path: path.read_bytes() for path in Path("specs").iterdir()}
    Path("../outside.py").write_text(HELLO)
    assert "already exists" in cli.error("spec init")
    assert "already in specs/env-py.yaml" in cli.error("env create py --image x --spec")
    assert "cron" in cli.error("tt create bad --function hello --cron never --spec")
    assert "is outside" in cli.error("fn create far --env py --code ../outside.py --spec")
    assert "spec init" in cli.error("env create other --image x --spec --specdir absent")
    assert {path: path.read_bytes() for path in Path("specs").iterdir()} == before


def test_delete_removes_only_what_the_specs_made(cli, project):
    cli("spec apply")
    cli.function("foreign")
    Path("specs/timetrigger-yearly.yaml").unlink()
    assert cli("spec apply").out == "Everything up to date.\n"
    assert "1 TimeTrigger deleted: yearly" in cli("spec apply --delete --allowconflicts").out
    assert (names(cli, "tt"), names(cli, "fn")) == ([], ["foreign", "hello"])
    Path("specs/function-hello.yaml").write_text("broken: [")
    cli.error("spec apply --delete")
    cli("spec destroy --force")
    assert names(cli, "fn") == ["foreign"]


def test_a_foreign_object_is_taken_over_only_when_allowed(cli, project):
    cli("secret create db --from-literal other=y")
    for command in ("validate", "apply"):
        assert "secret-db.yaml:4: Secret: 'db/" in cli.error(f"spec {command}")
    assert names(cli, "fn") == []
    assert "1 secret updated: db" in cli("spec apply --allowconflicts").out


@pytest.mark.parametrize("fault", ["route", "code"])
def test_what_only_the_server_refuses_has_its_line_and_leaves_nothing(
    cli, project, namespace, fault
):
    Path("app/weights").write_bytes(os.urandom(300_000))
    if fault == "route":
        cli(f"route create --function hello --url /{namespace}")
    else:
        Path("app/main.py").write_text("def main(:\n")
    stored = Client.discover().archives.all
    before = {archive["id"] for archive in stored()}
    said = cli.error("spec apply")
    assert re.match(r"Error: specs/(route-hello|package-code|function-hello)\.yaml:\d+: ", said)
    assert (names(cli, "secret"), names(cli, "env")) == ([], ["python"])
    assert {archive["id"] for archive in stored()} <= before


def test_wait_fails_with_the_log_of_a_failed_build_until_it_is_mended(cli, project):
    Path("build.sh").write_bytes(b"#!/bin/sh\r\necho no compiler here\r\nexit 1\r\n")
    cli("fn create built --env py --src 'app/*' --src build.sh --buildcmd ./build.sh --spec")
    for _ in range(2):
        done = cli.run("spec apply --wait")
        assert done.status == 1
        assert "no compiler here" in done.out
    Path("build.sh").write_text('#!/bin/sh\ncp -r "$SRC_PKG" "$DEPLOY_PKG"\n')
    assert re.search("Status: +succeeded", cli("spec apply --wait").out)
    assert cli("spec apply --wait").out == "Everything up to date.\n"


def test_the_short_form_with_git_is_waited_for_and_keeps_its_package(cli, project):
    commit_all()
    Path("specs/short.yaml").write_text(
        "kind: Function\nmetadata: {name: short}\nspec:\n  environment: py\n"
        f"  package: {{type: git, url: {Path.cwd()}, subpath: /app, functionName: main.main}}\n"
    )
    assert re.search("Status: +succeeded", cli("spec apply --wait --commitlabel").out)
    assert len(cli.json("fn get short")["metadata"]["labels"]["commit"]) == 40
    assert cli("spec apply --delete --commitlabel").out == "Everything up to date.\n"
    assert cli("fn test short").out == "hello"
    Path("own.py").write_text(HELLO.replace("hello", "own"))
    cli("fn update short --code own.py --entry ''")
    assert cli("fn test short").out == "own"


def test_watch_applies_each_edit_and_outlives_a_bad_one(cli, cli_platform, project):
    def lines_until_watching():
        lines = []
        while "Watching files" not in (line := process.stdout.readline()):
            assert line, lines
            lines.append(line)
        return "".join(lines)

    command = cli_platform.command("spec", "apply", "--watch")
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            assert "1 function created" in lines_until_watching()
            Path("specs/new.yaml").write_text("kind: [")
            assert "Error: specs/new.yaml:" in lines_until_watching()
            Path("specs/new.yaml").unlink()
            assert "Everything up to date" in lines_until_watching()
            Path("app/main.py").write_text(HELLO.replace("hello", "edited"))
            assert "1 package updated" in lines_until_watching()
        finally:
            process.kill()
    assert cli("fn test hello").out == "edited"


def test_plain_manifests_apply_together_or_not_at_all(cli):
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: x}\n"
    Path("all.yaml").write_text(secret + "---\nkind: Service\n")
    assert "all.yaml:6: kind: 'Service' is not known" in cli.error("apply -f all.yaml")
    assert "absent.yaml: no such file" in cli.error("apply -f absent.yaml")
    assert names(cli, "secret") == []
    Path("all.yaml").write_text(secret)
    assert cli("apply -f all.yaml").out == "secret 'db' created\n"
    assert cli("apply -f all.yaml").out == "secret 'db' unchanged\n"


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_what_list_prints_applies_from_standard_input(cli, cli_platform, form):
    cli.function("a", flags="--annotation mood=😀 --fntimeout 7")
    listed = cli(f"fn list -o {form}").out
    cli("fn update a --fntimeout 9")
    assert cli_platform.cli("apply", "-f", "-", input=listed).stdout == "function 'a' updated\n"
    function = cli.json("fn get a")
    assert function["spec"]["functionTimeout"] == 7
    assert function["metadata"]["annotations"] == {"mood": "😀"}


@pytest.fixture
def deployed_twice(cli, namespace):
    """One folder in two namespaces, from which the configmap `old` was then removed."""
    cli("spec init")
    for name in ("kept", "old"):
        cli(f"configmap create {name} --from-literal a=b --spec")
    prod, staging = f"{namespace}-prod", f"{namespace}-staging"
    for place in (prod, staging):
        cli(f"spec apply -n {place}")
    Path("specs/configmap-old.yaml").unlink()
    return prod, staging


def configmaps(cli, namespace):
    return sorted(one["metadata"]["name"] for one in cli.json(f"configmap list -n {namespace}"))


@pytest.mark.parametrize("by", ["flag", "variable"])
@pytest.mark.parametrize(
    ("line", "left"),
    [("apply --delete", ["kept"]), ("destroy", ["old"]), ("destroy --force", [])],
)
def test_a_chosen_namespace_confines_what_is_deleted(
    cli, deployed_twice, monkeypatch, by, line, left
):
    prod, staging = deployed_twice
    if by == "variable":
        monkeypatch.setenv("FISSION_DEFAULT_NAMESPACE", staging)
    cli(f"spec {line}" + (f" -n {staging}" if by == "flag" else ""))
    assert (configmaps(cli, prod), configmaps(cli, staging)) == (["kept", "old"], left)


def test_the_python_client_and_list_keep_to_their_namespace(cli, deployed_twice):
    prod, staging = deployed_twice
    Fissile(namespace=staging).apply_specs(delete=True)
    assert (configmaps(cli, prod), configmaps(cli, staging)) == (["kept", "old"], ["kept"])
    assert [one["metadata"]["namespace"] for one in cli.json(f"spec list -n {staging}")] == [
        staging
    ]


def test_with_no_namespace_only_other_copies_are_spared(cli, deployed_twice, monkeypatch):
    prod, staging = deployed_twice
    monkeypatch.delenv("FISSION_DEFAULT_NAMESPACE")
    cli(f"configmap delete kept -n {staging}")
    done = cli("spec apply --delete --dry-run")
    assert re.findall("Would delete (.*)", done.out) == [f"ConfigMap {staging}/old"]
    assert f"nothing is deleted in {prod}," in done.err


def test_destroy_with_a_namespace_leaves_objects_that_name_another(cli, deployed_twice):
    prod, staging = deployed_twice
    cli(f"configmap create named --from-literal a=b --spec -n {prod}")
    assert f"go there ({prod})" in cli(f"spec apply -n {staging}").err
    assert "1 object(s) in other namespaces stay" in cli(f"spec destroy -n {staging}").err
    assert configmaps(cli, prod) == ["kept", "named", "old"]


def test_a_manifest_may_ask_for_every_method(cli, namespace):
    spec = {"functionref": {"name": "a"}, "relativeurl": f"/{namespace}", "methods": ["ANY"]}
    Fissile(namespace=namespace).apply(
        {"kind": "HTTPTrigger", "metadata": {"name": "a"}, "spec": spec}
    )
    assert cli.json("route get a")["spec"]["methods"] == list(METHODS)
