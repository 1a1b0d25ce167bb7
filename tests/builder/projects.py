"""Makes packages through the API of a running Fissile, and waits for their builds."""

import base64
import json
import os
import urllib.error
import urllib.request
import uuid

import psutil

from tests.support.archives import as_bytes, zip_of
from tests.support.waiting import eventually

COPY = 'cp -r "$SRC_PKG" "$DEPLOY_PKG"'


def literal(content):
    content = zip_of(content) if isinstance(content, dict) else as_bytes(content)
    return {"type": "literal", "literal": base64.b64encode(content).decode()}


def returning(value):
    return f"def main():\n    return {value!r}\n"


def scripted(script, **files):
    """The spec of a package whose build is this shell script."""
    source = {"build.sh": f"#!/bin/sh\n{script}\n", "main.py": returning("hello"), **files}
    return {"source": literal(source), "buildcmd": "./build.sh"}


def wheel(folder, name, version, code, more=None):
    """`more` are further files. In their names, INFO stands for the metadata's folder."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": code,
        **{path.replace("INFO", info): text for path, text in (more or {}).items()},
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    (folder / f"{name}-{version}-py3-none-any.whl").write_bytes(zip_of(files))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Gate:
    """Holds build scripts at a line, and records the process of each that arrives."""

    def __init__(self, folder):
        self.folder = folder
        self._arrivals = folder / f"arrivals-{uuid.uuid4().hex}"
        self._arrivals.touch()
        self._open = self._arrivals.with_suffix(".open")
        self.line = f"echo $$ >> {self._arrivals}; until [ -e {self._open} ]; do sleep 0.05; done"

    @property
    def pids(self):
        return [int(pid) for pid in self._arrivals.read_text().split()]

    def wait_for(self, count=1):
        return eventually(lambda: self.pids[count - 1 :], timeout=60)[0]

    def open(self):
        self._open.touch()


class Projects:
    def __init__(self, platform):
        self.platform = platform
        # Those of the last write.
        self.warnings = ""
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def open(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.platform.token}"}
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        request = urllib.request.Request(self.platform.api + path, body, headers, method=method)
        try:
            return self._opener.open(request, timeout=60)
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{method} {path}: {error.code} {error.read()}") from None

    def request(self, method, path, body=None):
        with self.open(method, path, body) as response:
            return response.read()

    def environment(self, name, **spec):
        spec = {"runtime": {"image": "fission/python-env"}} | spec
        self._apply("Environment", name, spec)

    def package(self, name=None, environment="python", **spec):
        name = name or f"p{os.urandom(4).hex()}"
        self._apply("Package", name, {"environment": {"name": environment}, **spec})
        return name

    def status(self, name):
        return json.loads(self.request("GET", f"/v2/packages/{name}"))["status"]

    def wait(self, name, expected="succeeded"):
        def ended():
            status = self.status(name)
            return status["buildstatus"] not in ("pending", "running") and status

        status = eventually(ended, timeout=120)
        assert status["buildstatus"] == expected, status.get("buildlog")
        return status

    def failure(self, **spec):
        """The log of a build that must fail."""
        return self.wait(self.package(**spec), "failed")["buildlog"]

    def function(self, package, entrypoint="", environment="python", **spec):
        name = f"f{os.urandom(4).hex()}"
        code = {"packageref": {"name": package}, "functionName": entrypoint}
        self._apply(
            "Function", name, {"environment": {"name": environment}, "package": code} | spec
        )
        return name

    def call(self, function):
        url = f"{self.platform.internal}/fission-function/{function}"
        try:
            with self._opener.open(url, timeout=120) as response:
                return response.read().decode()
        except urllib.error.HTTPError as error:
            return f"{error.code} {error.read().decode()}"

    def result(self, entrypoint="", **spec):
        """What a function answers once its package is built."""
        self.wait(package := self.package(**spec))
        return self.call(self.function(package, entrypoint))

    def workspaces(self):
        return list(self.platform.home.glob("*/builds/*"))

    def _apply(self, kind, name, spec):
        resource = {"kind": kind, "metadata": {"name": name}, "spec": spec}
        with self.open("POST", "/v2/apply", {"items": [{"resource": resource}]}) as answer:
            self.warnings = " ".join(answer.headers.get_all("Warning", ()))


def tool_wheel(folder):
    """With a console script, a .pth file and a part of a namespace package."""
    more = {
        "tool/__main__.py": "import tool; tool.main()",
        "acme/auth/__init__.py": "NAME = 'auth'",
        "tool.pth": "import os; os.environ['HOOKED'] = str(os.getpid())\ntool_extras\n",
        "tool_extras/tool_extra.py": "",
        "INFO/entry_points.txt": "[console_scripts]\nrun-tool = tool:main\n",
    }
    wheel(folder, "tool", "2.5", "def main():\n    print('ran')\n", more)


# What a function and its children see, where `tool` is a dependency and `acme.billing` its own.
PROBE = """
import json, subprocess, sys
LOOK = '''
import importlib.metadata, os, acme.auth, acme.billing, flask, tool_extra
seen = [acme.auth.NAME, acme.billing.NAME, importlib.metadata.version("tool")]
seen.append(os.environ["HOOKED"] == str(os.getpid()))
'''
def run(*command, **options):
    done = subprocess.run(command, stdout=-1, stderr=-2, text=True, **options)
    return done.stdout.strip()
def main():
    exec(LOOK, own := {})
    return json.dumps({
        "function": str(own["seen"]),
        "child": run(sys.executable, "-I", "-c", LOOK + "print(seen)", env={}),
        "module": run(sys.executable, "-m", "tool"),
        "python": run("python3", "-m", "tool"),
        "script": run("run-tool"),
    })
"""
PROBED = {"main.py": PROBE, "acme/billing/__init__.py": "NAME = 'billing'"}
LIKE_A_VENV = {
    **dict.fromkeys(("function", "child"), "['auth', 'billing', '2.5', True]"),
    **dict.fromkeys(("module", "python", "script"), "ran"),
}
LISTS_FILES = """
import os
FOLDER = os.environ["FISSILE_FILES_DIR"]
def main():
    walk = os.walk(FOLDER, followlinks=True)
    paths = sorted(os.path.join(folder, name) for folder, _, names in walk for name in names)
    return ", ".join(f"{os.path.relpath(it, FOLDER)} {os.path.getsize(it)}" for it in paths)
"""
