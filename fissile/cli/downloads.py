"""Finds the SHA-256 of what a URL holds, so that a package is pinned to it."""

import base64
import hashlib
import http.client
import re
import string
import urllib.request
from urllib.parse import quote, unquote, urlsplit

from fissile.cli.call import Call
from fissile.cli.checksums import check_checksum
from fissile.model.errors import Invalid

_TIMEOUT = 15
_LARGEST = 4 * 2**30


def checksum_of_url(call: Call, url: str, expected: str | None) -> str:
    # Its user, password and query may be secret.
    shown = re.sub("//[^/]*@", "//", url).partition("?")[0]
    try:
        actual = _download(url)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = str(error) if isinstance(error, OSError | Invalid) else "it is not a usable URL"
        if expected is None:
            raise Invalid(
                f"cannot download {shown} to find its checksum: {cause}; if only the server "
                "reaches it, give --srcchecksum, --deploychecksum or --insecure"
            ) from None
        call.warn(f"cannot download {shown} here ({cause}); the server will check its checksum")
        return expected
    check_checksum(shown, actual, expected)
    return actual


def _download(url: str) -> str:
    parts = urlsplit(url)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    request = urllib.request.Request(quote(bare, safe=string.punctuation))
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        request.add_unredirected_header(
            "Authorization", f"Basic {base64.b64encode(login).decode()}"
        )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    digest, size = hashlib.sha256(), 0
    with opener.open(request, timeout=_TIMEOUT) as response:
        while chunk := response.read(1 << 20):
            digest.update(chunk)
            if (size := size + len(chunk)) > _LARGEST:
                raise Invalid(f"it is over {_LARGEST >> 30} GiB")
        if getattr(response, "length", None):
            raise Invalid("it was cut short")
    return digest.hexdigest()
