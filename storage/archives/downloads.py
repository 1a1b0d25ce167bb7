"""Downloads a URL to a file, and speaks of URLs without their credentials."""

import os
import re
from pathlib import Path

import aiohttp

from fissile.model.errors import Invalid
from fissile.service.tls import trusting
from fissile.storage.archives.files import check_size, save_chunks

_TIMEOUTS = aiohttp.ClientTimeout(total=None, connect=20, sock_read=60)
_CREDENTIALS = re.compile(r"://(?:[^/\s:]{0,256}:(?!\d+/)\S{0,2048}|[^/\s]{0,2048})@")


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("://***@", text)


def shown_url(url: str) -> str:
    """A query may hold a token too."""
    return re.split("[?#]", without_credentials(url))[0]


async def download(url: str, path: Path, limit: int, checked: bool) -> str:
    """Returns the SHA-256. `checked` says that the caller will compare it."""
    try:
        # A checksum is of the bytes as they are served, so nothing may be decoded.
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=trusting(None)),
                timeout=_TIMEOUTS,
                trust_env=True,
                auto_decompress=False,
            ) as session,
            session.get(url, headers={"Accept-Encoding": "identity"}) as response,
        ):
            if response.status in (401, 403):
                cause = (
                    f"the server answered {response.status}; put a user and password in the URL, "
                    "or for Fission's storage service see the migration guide"
                )
            elif response.status != 200:
                cause = f"the server answered {response.status}; check the URL"
            elif response.content_type == "text/html" and not checked:
                cause = "it is a web page; give the URL of the file itself, or its checksum"
            else:
                check_size(response.content_length or 0, limit)
                return await save_chunks(response.content.iter_any(), path, limit)
    except aiohttp.ClientConnectorError as error:
        cause = f"cannot connect to {error.host}:{error.port} ({_reason(error.os_error)})"
    except aiohttp.ClientPayloadError:
        cause = "the connection ended before the file did"
    except TimeoutError:
        cause = "the server does not answer"
    except (aiohttp.ClientError, UnicodeError) as error:
        # Their text holds the whole URL.
        cause = type(error).__name__
    raise Invalid(f"cannot download {shown_url(url)}: {cause}")


def _reason(error: Exception) -> str:
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error)
