"""Makes files as people save them on Windows or macOS work like clean ones."""

import codecs
import re

# Larger files are neither scripts nor hand-written source.
LARGEST_NORMALIZED = 4 << 20

_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe\0\0\0")
_SCRIPT_SUFFIXES = (".sh", ".bash")
_MANIFESTS = re.compile(r".*(requirements|constraints).*\.txt|(pyproject|pylock|uv)\.(toml|lock)")
_CODING = re.compile(r"\A((?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")
_JUNK = {"__MACOSX", ".DS_Store", "Thumbs.db"}


def is_junk(parts: tuple[str, ...]) -> bool:
    """Whether a file manager left this, not the user."""
    return any(part in _JUNK or part.startswith("._") for part in parts)


def is_program(name: str, head: bytes) -> bool:
    return head.startswith(_PROGRAM_STARTS) or name.endswith(_SCRIPT_SUFFIXES)


def normalize(name: str, content: bytes) -> bytes:
    """Data files stay as they are. A lone file has no name, and counts as source."""
    script = name.endswith(_SCRIPT_SUFFIXES) or _as_utf8(content[:8]).startswith(b"#!")
    if script or not name or name.endswith(".py") or _MANIFESTS.fullmatch(name):
        content = _as_utf8(content)
    # A script may carry a binary payload, as an installer does.
    if script and b"\0" not in content and content.partition(b"\n")[0].endswith(b"\r"):
        content = content.replace(b"\r\n", b"\n")
    return content


def _as_utf8(content: bytes) -> bytes:
    if not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.removeprefix(codecs.BOM_UTF8)
    try:
        text = content.decode("utf-16")
    except UnicodeError:
        return content
    return content if "\0" in text else _CODING.sub(r"\1utf-8", text).encode()
