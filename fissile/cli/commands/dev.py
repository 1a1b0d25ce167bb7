"""`fissile dev`"""

import signal
import threading
from contextlib import suppress
from pathlib import Path

from fissile.cli.call import Call
from fissile.cli.commands.spec import ALLOW_CONFLICTS, DELETE, FOLDER
from fissile.cli.flags import NO_CHECK, PATH, STAGE, Flag, Value, whole_number
from fissile.cli.groups import command
from fissile.client.discovery import running_server
from fissile.model.errors import Invalid, NotFound

_PORTS = ("router-port", "api-port", "nats-port")
_PORT = Value("PORT", whole_number(0, 65535).parse)


@command(
    "dev",
    Flag("--app", "An app's file or folder: app.py, if there are no specs.", PATH, positional=True),
    STAGE,
    *FOLDER,
    DELETE,
    ALLOW_CONFLICTS,
    NO_CHECK,
    Flag("--debug", "Run this Python function under debugpy, with no timeout.", Value("FUNCTION")),
    Flag("--debug-port", "Where a debugger attaches, on loopback.", _PORT, default=5678),
    *(Flag(f"--{port}", "As for `fissile up`, if none is running.", _PORT) for port in _PORTS),
    example="dev shop.py",
)
def dev(call: Call) -> None:
    """Run an app or a spec folder: reload on each save, and show calls, logs and errors.

    If no Fissile is running, this starts one, which stops with it at Ctrl-C. A save with a syntax
    error leaves the last good code running.
    """
    is_app = _is_app(call)
    from fissile.cli.dev.hosting import host
    from fissile.cli.dev.reloading import AppReloader, Reloader

    stopping = threading.Event()

    reloader = (AppReloader if is_app else Reloader)(call, stopping)
    if call["debug"]:
        from fissile.cli.dev.debugging.debugger import Debugger

        reloader.after_applying = Debugger(call, stopping).start
    elif call.given("debug-port"):
        raise Invalid("--debug-port needs --debug FUNCTION")

    if not (call.names_server or running_server()):
        flags = [f"{flag}={call[flag[2:]]}" for flag in call.given(*_PORTS)]
        return host(flags, reloader.run, stopping)
    for flag in call.given(*_PORTS):
        call.warn(f"{flag} is ignored: Fissile is running already")
    # A wrong address or token ends the command now. Later outages are waited out.
    call.client.status()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        reloader.run()
    return stopping.set()


def _is_app(call: Call) -> bool:
    from fissile.apps.project import USUAL_FILE, find

    call.at_most_one("app", "specdir")
    if call["app"]:
        find(Path(call["app"]))
        return True
    if not Path(call["specdir"]).is_dir():
        if Path(USUAL_FILE).is_file() and not call.given("specdir"):
            return True
        raise NotFound(
            f"no spec folder {call['specdir']}; name an app's file, start a project with "
            "`fissile init`, or give --specdir"
        )
    if call["stage"]:
        raise Invalid("--stage is for an app; name its file, or give specs --namespace")
    return False
