"""The data folder: its format, its lock and its secrets."""

import fcntl
import hashlib
import json
import os
import secrets
import shutil
import stat
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fissile.home import SERVER_FILE, TOKEN_FILE, cache, read_server
from fissile.model.errors import Conflict, Forbidden, Invalid, NewerFormat

FORMAT = 1

_CREDENTIALS_FILE = "credentials.json"
SECRET_FILES = (TOKEN_FILE, _CREDENTIALS_FILE)

# A Unix socket's whole path must fit in about a hundred bytes.
_LONGEST_TEMP_PATH = 24


def _secret() -> str:
    # The letter keeps nats-server from reading it as a number.
    return "k" + secrets.token_hex(16)


@dataclass(frozen=True, repr=False)
class Credentials:
    platform: str = field(default_factory=_secret)
    publisher: str = field(default_factory=_secret)
    identity: str = field(default_factory=_secret)


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.bus = path / "bus"
        self.work = path / "work"
        self.nats_config = path / "nats.conf"
        self.server_file = path / SERVER_FILE
        self.session_file = path / "session"
        self._token_file = path / TOKEN_FILE
        self._credentials_file = path / _CREDENTIALS_FILE
        self._marker = path / "format"
        self._lock: int | None = None

    def check(self) -> bool:
        """Whether Fissile has run here before. Refuses a folder that it cannot use."""
        if self.path.exists() and not self.path.is_dir():
            raise Invalid(f"the data folder {self.path} is a file; choose another with --data-dir")
        if not self._marker.exists():
            self._refuse_to_overwrite()
            return False
        if (found := self.format()) > FORMAT:
            raise NewerFormat(
                f"the data in {self.path} has format {found}, and this Fissile reads up to "
                f"{FORMAT}; upgrade Fissile"
            )
        return True

    def format(self) -> int:
        found = self._marker.read_text(errors="replace").strip()
        if not found.isdecimal():
            raise Invalid(f"{self._marker} is not Fissile's; choose another folder with --data-dir")
        return int(found)

    def mark(self, version: int) -> None:
        write_private(self._marker, f"{version}\n", durable=True)

    def claim(self) -> None:
        """Makes the folder if need be, and holds it until `close` or the end of this process."""
        if self._lock is not None:
            return
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder with other things in it may be shared. What we put there is private anyway.
        if not any(self.path.iterdir()) and self.path.stat().st_uid == os.geteuid():
            self.path.chmod(0o700)
        lock = os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            server = read_server(self.path)
            process = f" (process {server.pids['up']})" if server else ""
            raise Conflict(
                f"Fissile is already running in {self.path}{process}; stop it first, or choose "
                "another folder with --data-dir"
            ) from None
        self._lock = lock
        if not self._marker.exists():
            self.mark(FORMAT)
        for inner in (self.bus, self.work):
            inner.mkdir(mode=0o700, exist_ok=True)

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def credentials(self) -> Credentials:
        file = self._credentials_file
        if not file.exists():
            write_private(file, json.dumps(asdict(Credentials())), durable=True)
        try:
            return Credentials(**json.loads(file.read_text()))
        except (ValueError, TypeError):
            raise Invalid(f"{file} is damaged; delete it to get new bus passwords") from None

    def token(self, chosen: str | None) -> str:
        stored = self._token_file.read_text().strip() if self._token_file.exists() else ""
        token = chosen or stored or _secret()
        if token != stored:
            write_private(self._token_file, token + "\n", durable=True)
        return token

    def identity(self) -> str:
        """The same on every start, and different for every folder, even a copy of this one."""
        seed = self.credentials().identity.encode() + os.fsencode(self.path.resolve())
        return hashlib.sha256(seed).hexdigest()[:10]

    def run_dir_name(self) -> str:
        return f"fissile-{self.identity()}"

    def make_run_dir(self) -> Path:
        """An empty private folder with a short path, for Unix sockets."""
        temp = tempfile.gettempdir()
        path = Path(temp if len(temp) <= _LONGEST_TEMP_PATH else "/tmp")
        path /= self.run_dir_name()
        if os.path.lexists(path):
            found = path.lstat()
            if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
                raise Forbidden(f"{path} is not Fissile's own; remove it, or set TMPDIR")
            shutil.rmtree(path)
        path.mkdir(mode=0o700)
        # systemd ages files out of /tmp, but not from a locked folder.
        fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_SH)
        return path

    def private_paths(self) -> list[Path]:
        """The whole folder, or only Fissile's part of one that holds other things or may."""
        own = [*self._own_paths(), self.path / "lock"]
        drafts = [path.with_name(f".{path.name}.new") for path in own]
        holds_cache = cache().resolve().is_relative_to(self.path.resolve())
        return own if holds_cache or set(self.path.iterdir()) - {*own, *drafts} else [self.path]

    def _own_paths(self) -> list[Path]:
        return [it for it in vars(self).values() if isinstance(it, Path) and it != self.path]

    def _refuse_to_overwrite(self) -> None:
        for path in self._own_paths():
            if path.exists():
                raise Conflict(
                    f"{self.path} is not a Fissile data folder, and its {path.name!r} is in the "
                    "way; choose another with --data-dir"
                )


def write_private(path: Path, text: str, durable: bool = False) -> None:
    """Readers see the old text or the new, and only this user can be one."""
    draft = path.with_name(f".{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(text.encode(errors="surrogateescape"))
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
