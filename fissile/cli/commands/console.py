"""`fissile console`"""

import os
import sys
import webbrowser

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import SWITCH, Flag
from fissile.cli.groups import command


@command(
    "console",
    Flag("--no-open", "Only print the link.", SWITCH),
    example="console",
)
def console(call: Call) -> None:
    """Open the web console in a browser, signed in.

    The link that it prints works once, within five minutes.
    """
    transport = call.client.transport
    code = transport.call("POST", "/v2/console/codes")["code"]
    # After the `#`, so that no proxy's log sees it.
    link = f"{transport.address}/console/#/?code={code}"
    terminal.say(link)
    if not call["no-open"] and not open_in_browser(link):
        call.note("No browser opened here; open the link yourself.")


def open_in_browser(link: str) -> bool:
    """With no display, `webbrowser` would start a text browser, which cannot run the console."""
    variables = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    has_browser = sys.platform == "darwin" or any(map(os.environ.get, variables))
    return has_browser and webbrowser.open(link)
