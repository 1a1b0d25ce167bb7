import shutil
import socket
from pathlib import Path

import flask
import pytest

HELLO = "def main(): return 'hello'"
GO = "def go(): return 'hello'"
BARE_ASGI = """
async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"hello"})
"""
NO_START = """
import contextlib, starlette.applications
@contextlib.asynccontextmanager
async def lifespan(app):
    raise OSError("no database")
    yield
app = starlette.applications.Starlette(lifespan=lifespan)
"""


def test_fissions_endpoints_on_tcp(start):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    runtime = start(port)
    assert runtime.call("/healthz").status == 200
    assert runtime.call("/").status == 500
    assert runtime.call("/v2/specialize", "POST", b"[").status == 400
    (runtime.folder / "user").write_text("def main(): return 'version 1'")
    assert runtime.call("/specialize", "POST").status == 200
    assert runtime.call("/").text == "version 1"
    assert runtime.call("/healthz").text == ""
    assert runtime.specialize(HELLO).status == 200
    assert runtime.call("/").text == "hello"

    runtime.stop()
    assert start().call("/").text == "hello"


@pytest.mark.parametrize(
    ("code", "entrypoint"),
    [
        ("def go(): return 'hello'", "ignored.go"),
        ({"main.py": HELLO, "__init__.py": "raise ValueError"}, ""),
        ({"main.py": "from server import go", "server.py": "def go(): return 'hello'"}, "go"),
        ({"a/b.py": HELLO}, "a.b.main"),
        ({"secrets.py": HELLO}, "secrets.main"),
        ({"main.py": "from . import a\nmain = a.go", "a.py": "from .b import *", "b.py": GO}, ""),
        ({"main.py": "def main():\n from .b import go\n return go()", "b.py": GO}, ""),
        ({"main.py": "from . import go", "__init__.py": GO}, "go"),
        ({"a/b.py": "from ..c import go", "c.py": GO}, "a.b.go"),
        ("def main(event=None, context=None): return 'hello'", ""),
        ("def handler(event, _): return 'hello'", ""),
        ("def lambda_handler(e, c): return 'hello'", ""),
        ("def app(env, start_response):\n start_response('200 OK', [])(b'hel')\n yield b'lo'", ""),
        (BARE_ASGI, ""),
    ],
)
def test_entry_points(serve, code, entrypoint):
    assert serve(code, entrypoint).call().text == "hello"


@pytest.mark.parametrize(
    ("code", "entrypoint", "words"),
    [
        ("x = 1\nraise KeyError('k')", "", ['File "hello.py", line 2', "KeyError: 'k'"]),
        ("x = \u201cq\u201d", "", ['File "hello.py", line 1', "SyntaxError"]),
        ("import sys; sys.exit(2)", "", ["SystemExit: 2"]),
        ("def other(): pass", "", ["hello.py has no function 'main'", "other", "--entrypoint"]),
        ("def main(item): pass", "", ["takes (item)", "--entrypoint-type"]),
        ("def make(): return 1", "make()", ["the factory make() returned"]),
        (NO_START, "", ['File "hello.py", line 5', "OSError: no database"]),
        ({"app.py": HELLO}, "", ["no module 'main'", "app.py"]),
        ({"main.py": "import absent"}, "", ['File "main.py", line 1', "No module named 'absent'"]),
        ({"main.py": "import absent"}, "", ["'absent'; if it is a library", "requirements.txt"]),
        ("import absent", "", ["'absent'; if it is a library", "PEP 723"]),
        ("from flask import *\napi = Flask('a')", "app", ["(it defines: api)"]),
    ],
)
def test_a_load_failure_says_why(start, code, entrypoint, words):
    reply = start().specialize(code, entrypoint, sourceName="hello.py")
    assert reply.status == 500
    assert [word for word in words if word not in reply.text] == [], reply.text
    assert "fissile_runtime" not in reply.text


@pytest.mark.parametrize(
    ("definition", "folder"), [("main()", ""), ("handler(event, context)", "deployarchive")]
)
def test_only_an_app_works_in_its_codes_folder(serve, definition, folder):
    code = f"import os\nat_import = os.getcwd()\ndef {definition}: return [at_import, os.getcwd()]"
    runtime = serve({"main.py": code})
    assert runtime.call().json() == [str(runtime.folder / folder)] * 2


def test_the_import_runs_in_a_request_with_the_functions_variables(serve):
    code = {
        "main.py": """
            import os
            from flask import Flask, current_app, render_template
            current_app.template_folder = os.path.join(os.path.dirname(__file__), "pages")
            current_app.logger.debug("loading")
            NAME = os.environ["NAME"]
            @Flask(__name__).route("/")
            def main():
                return render_template("page.html", name=NAME)
        """,
        "pages/page.html": "hello {{ name }}",
    }
    runtime = serve(code, variables={"NAME": "Zoë"})
    assert runtime.call().text == "hello Zoë"
    assert " - DEBUG - loading\n" in runtime.log.read_text()


def test_what_fissions_image_preinstalls_can_be_imported(serve):
    modules = "requests, urllib3, redis, hiredis, httplib2, dateutil, six, gevent, sentry_sdk"
    assert serve(f"import {modules}, chardet\n{HELLO}").call().text == "hello"


def test_a_packages_own_flask_wins(start):
    runtime = start()
    own = runtime.folder / "deployarchive" / "flask"
    shutil.copytree(Path(flask.__file__).parent, own)
    code = """
        import flask, six
        def main():
            return [flask.__file__, flask.request.args["a"], six.OWN]
    """
    assert runtime.specialize({"main.py": code, "six.py": "OWN = True"}).status == 200
    assert runtime.call("/?a=1").json() == [str(own / "__init__.py"), "1", True]


def test_an_installed_backport_does_not_replace_the_standard_library(serve):
    code = {
        "main.py": "import typing, wave\ndef main(): return str(wave.Error and typing.Any)",
        "typing.py": "raise ImportError",
        "wave/__init__.py": "raise ImportError",
        "old-1.dist-info/RECORD": "typing.py,,\nwave/__init__.py,,\n",
    }
    assert serve(code).call().text == "typing.Any"
