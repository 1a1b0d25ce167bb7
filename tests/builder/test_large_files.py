"""Large files that a function names, by URL or as an archive."""

import hashlib
import random
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.builder.projects import LISTS_FILES, literal, returning
from tests.support.archives import zip_of

# A zip, as PyTorch's models are. It must arrive as it is.
MODEL = zip_of({"weights": random.Random(0).randbytes(300_000)})
SUM = hashlib.sha256(MODEL).hexdigest()


@pytest.fixture
def origin(tmp_path):
    """The model's URL, and the paths that its server was asked for."""
    (tmp_path / "model.pt").write_bytes(MODEL)
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/model.pt", asked
        server.shutdown()


def test_a_url_is_fetched_once_whatever_is_deployed(projects, origin, tmp_path):
    (url, asked), cli = origin, projects.platform.cli
    (code := tmp_path / "main.py").write_text(LISTS_FILES)
    (tmp_path / "words").mkdir()
    (tmp_path / "words/en.txt").write_text("tea")
    files = f"--file=model.pt={url}#sha256={SUM}", f"--file=words={tmp_path / 'words'}"
    cli("fn", "create", "--name=model", "--env=python", f"--code={code}", *files)
    both = f"model.pt {len(MODEL)}, words/en.txt 3"
    assert projects.call("model") == both
    cli("fn", "publish", "--name=model")

    code.write_text(LISTS_FILES + "# Changed")
    cli("fn", "update", "--name=model", f"--code={code}", "--file=words-")
    assert projects.call("model") == f"model.pt {len(MODEL)}"
    assert asked == ["/model.pt"]

    code.write_text(returning("none"))
    cli("fn", "update", "--name=model", f"--code={code}", "--file=model.pt-")
    with pytest.raises(AssertionError, match=r"409.*model-v1"):
        projects.request("DELETE", f"/v2/archives/{SUM}")
    assert both in cli("fn", "test", "--name=model", "--version=model-v1").stdout


def test_specs_name_archives(projects):
    platform = projects.platform
    platform.cli("init", "filed")
    project = platform.folder / "filed"
    (project / "functions/hello.py").write_text(LISTS_FILES)
    (project / "a.bin").write_bytes(random.Random(0).randbytes(300_000))
    (project / "b.bin").write_text("b")
    uploads = {"one": "[a.bin]", "many": "['*.bin']"}
    (project / "specs/files.yaml").write_text(
        "---\n".join(
            f"kind: ArchiveUploadSpec\nname: {n}\ninclude: {uploads[n]}\n" for n in uploads
        )
    )
    files = "[{name: lone, url: 'archive://one'}, {name: set, url: 'archive://many'}]"
    spec = project / "specs/hello.yaml"
    spec.write_text(spec.read_text().replace("\nspec:\n", f"\nspec:\n  files: {files}\n", 1))
    platform.cli("spec", "apply", "--wait", "--specdir", project / "specs")
    assert projects.call("filed-hello") == "lone 300000, set/a.bin 300000, set/b.bin 1"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda url: {"checksum": None}, "is required with a URL"),
        (lambda url: {}, f"SHA-256 is {SUM}"),
        (lambda url: {"url": url + "x?token=secret"}, r"model\.ptx: the server answered 404"),
        (lambda url: {"url": "fissile://archives/" + "0" * 64}, "is not stored"),
        (lambda url: {"name": "../model"}, "a file's name"),
    ],
)
def test_a_file_that_cannot_be_had_is_refused(projects, origin, change, message):
    url, _ = origin
    file = {"name": "model", "url": url, "checksum": {"sum": "0" * 64}} | change(url)
    with pytest.raises(AssertionError, match=message):
        projects.function(projects.package(deployment=literal(LISTS_FILES)), files=[file])
