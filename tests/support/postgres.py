import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

MISSING = "install PostgreSQL's server (Debian, Homebrew and conda-forge: postgresql)"


class Postgres:
    """A real server on loopback. It refuses to run as root, so root runs it as nobody."""

    def __init__(self, programs, folder, options=""):
        self.programs = programs
        self.folder = folder
        self.options = options
        self.user = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://shop@127.0.0.1:{self.port}/postgres"
        options = ["--username=shop", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        self._run("initdb", *options, "data")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off {self.options}"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "--options", options)

    def stop(self):
        if (self.folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--pgdata=data", "--mode=fast")

    def query(self, sql):
        rows = self._run("psql", self.url, "-X", "--no-align", "--tuples-only", "--command", sql)
        return rows.splitlines()

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.user)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def find_programs():
    # Debian keeps the server's programs off the PATH.
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")][0]
    return Path(found).resolve().parent if found else None


@contextmanager
def running_postgres(programs, options=""):
    # Not in pytest's folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="fissile-postgres-") as folder:
        server = Postgres(programs, Path(folder), options)
        try:
            server.start()
            yield server
        finally:
            server.stop()
