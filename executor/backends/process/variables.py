"""The environment variables that an instance starts with."""

import sys
from collections.abc import Iterable, Mapping

from fissile.model import defaults

# A list of what may pass, because the platform's credentials can have any name.
_INHERITED = frozenset(
    {
        *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TZ", "LANG", "LANGUAGE"),
        *("LOCPATH", "LOCALE_ARCHIVE"),
        *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
        *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
        *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE"),
    }
)


def starting_variables(
    platform: Mapping[str, str], own: Iterable[tuple[str, str]]
) -> dict[str, str]:
    variables = {
        name: value
        for name, value in platform.items()
        if name in _INHERITED or name.startswith("LC_")
    }
    # As in the images: a function's files and variables are UTF-8, whatever the locale.
    variables["PYTHONUTF8"] = "1"
    usual = f"http://127.0.0.1:{defaults.INTERNAL_PORT}"
    variables["FISSION_STATE_URL"] = platform.get("FISSILE_INTERNAL_URL", usual)
    if sys.platform == "darwin":
        # Or a forked instance aborts when urllib asks the system for its proxies.
        variables["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"
    return variables | dict(own)
