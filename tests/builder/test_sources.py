"""Code that is given by URL or by Git."""

import base64
import hashlib
import os
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.builder.projects import COPY, returning
from tests.support.archives import tar_of, zip_of

PASSWORD = "s3cr3t-pw"


class Files(SimpleHTTPRequestHandler):
    """Serves a folder. Paths under /private need the password."""

    def do_GET(self):
        expected = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()
        if self.path.startswith("/private/") and self.headers["Authorization"] != expected:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="files"')
            self.end_headers()
        elif self.path == "/cut-off":
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"def main")
        elif self.path == "/unannounced":
            self.send_response(200)
            self.end_headers()
            self.wfile.write(bytes((8 << 20) + 1))
        else:
            self.path = self.path.removeprefix("/private")
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def host(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.test"]
        variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *identity, *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=variables, text=True).strip()

    def commit(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(content)
        self.git("add", ".")
        self.git("commit", "--message=Change")
        return self.git("rev-parse", "HEAD")

    def archive(self, **fields):
        return {"type": "git", "url": str(self.folder), **fields}


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "my repo")


def at(url, content=None):
    checksum = {"checksum": {"sum": hashlib.sha256(content).hexdigest()}} if content else {}
    return {"type": "url", "url": url, **checksum}


@pytest.mark.parametrize("field", ["source", "deployment"])
def test_an_archive_is_downloaded_and_checked(projects, host, tmp_path, field):
    content = tar_of({"app-1.0/main.py": returning(field)})
    (tmp_path / "app.tar.gz").write_bytes(content)
    url = f"http://ada:{PASSWORD}@{host}/private/app.tar.gz?token={PASSWORD}"
    status = projects.wait(name := projects.package(**{field: at(url, content)}))
    assert projects.call(projects.function(name)) == field
    assert f"Downloading http://***@{host}/private/app.tar.gz\n" in status["buildlog"]
    assert PASSWORD not in status["buildlog"] + projects.platform.log()


@pytest.mark.parametrize(
    ("path", "checksum_of", "message"),
    [
        ("/code.zip", b"something else", "but its checksum says"),
        ("/climbs.zip", None, "'../x' leads out"),
        ("/missing.zip", None, "the server answered 404"),
        ("/private/app.tar.gz", None, "answered 401; put a user and password in the URL"),
        ("/page.html", None, "it is a web page"),
        ("/cut-off", None, "the connection ended before the file did"),
        ("/unannounced", None, "larger than the limit of 8 MiB"),
    ],
)
def test_a_bad_download_leaves_nothing(projects, host, tmp_path, path, checksum_of, message):
    (tmp_path / "code.zip").write_bytes(zip_of({"main.py": ""}))
    (tmp_path / "climbs.zip").write_bytes(zip_of({"main.py": "", "../x": ""}))
    (tmp_path / "page.html").write_text("<h1>Sign in</h1>")
    before = projects.request("GET", "/v2/archives")
    assert message in projects.failure(deployment=at(f"http://{host}{path}", checksum_of))
    assert projects.request("GET", "/v2/archives") == before
    assert projects.workspaces() == []


def test_git_takes_a_branch_a_tag_or_a_commit(projects, repository):
    first = repository.commit({"main.py": returning("first")})
    repository.git("tag", "--annotate", "--message=One", "v1")
    repository.git("branch", "release/one")
    second = repository.commit({"main.py": returning("second")})
    commits = {"": second, "v1": first, "release/one": first, first: first, first[:8]: first}
    names = {ref: projects.package(deployment=repository.archive(ref=ref)) for ref in commits}
    statuses = {ref: projects.wait(name) for ref, name in names.items()}
    assert {ref: status["commit"] for ref, status in statuses.items()} == commits
    assert len({status["archive"] for status in statuses.values()}) == 2
    assert projects.call(projects.function(names["v1"])) == "first"


@pytest.mark.parametrize("subpath", ["/--output=x/é b", "--output=x/é b/main.py"])
def test_a_subpath_is_a_folder_or_a_file_and_never_an_option(projects, repository, subpath):
    repository.commit({"--output=x/é b/main.py": returning("inner"), "main.py": returning("outer")})
    assert projects.result(source=repository.archive(subpath=subpath)) == "inner"


def test_a_branch_is_built_again_only_if_it_moved(projects, repository, gate):
    gate.open()
    repository.commit({"main.py": returning("one"), "build.sh": f"{gate.line}; {COPY}"})
    name = projects.package(source=repository.archive(ref="main"), buildcmd="./build.sh")
    projects.wait(name)
    projects.request("POST", f"/v2/packages/{name}/rebuild?force")
    projects.wait(name)
    assert len(gate.pids) == 1

    commit = repository.commit({"main.py": returning("two")})
    projects.request("POST", f"/v2/packages/{name}/rebuild?force")
    assert projects.wait(name)["commit"] == commit
    assert projects.call(projects.function(name)) == "two"


def test_git_says_what_it_cannot_find(projects, repository):
    (repository.folder / "out").symlink_to("..")
    repository.commit({"main.py": ""})
    for fields, message in [
        ({"ref": "nope"}, "couldn't find remote ref nope"),
        ({"ref": "abcdef12"}, "the repository has no commit abcdef12"),
        ({"subpath": "nope"}, "has no 'nope'; check the subpath"),
        ({}, "the link 'out' points out"),
    ]:
        assert message in projects.failure(source=repository.archive(**fields))


def test_git_over_http_never_prompts_or_shows_a_password(projects, repository, host, tmp_path):
    repository.commit({"main.py": returning("private")})
    repository.git("clone", "--quiet", "--bare", ".", tmp_path / "shop.git")
    repository.git("-C", tmp_path / "shop.git", "update-server-info")

    def source(credentials):
        return {"type": "git", "url": f"http://{credentials}{host}/private/shop.git"}

    assert "terminal prompts disabled" in projects.failure(source=source(""))
    refused = projects.failure(source=source(f"eve:{PASSWORD}@"))
    assert "Authentication failed" in refused
    status = projects.wait(name := projects.package(source=source(f"ada:{PASSWORD}@")))
    assert projects.call(projects.function(name)) == "private"
    assert PASSWORD not in refused + status["buildlog"] + projects.platform.log()
