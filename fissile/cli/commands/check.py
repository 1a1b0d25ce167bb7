"""`fissile check`"""

from collections.abc import Iterable, Iterator
from itertools import chain

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.checks import Finding, server
from fissile.cli.flags import SWITCH, Flag
from fissile.cli.groups import command
from fissile.client.discovery import running_server
from fissile.home import home
from fissile.model.errors import FissileError

_RULE = "-" * 20
_MARKS = {"fine": "√", "notice": "!", "fault": "×"}  # noqa: RUF001


@command(
    "check",
    Flag("--pre", "Check only that `fissile up` could start on this machine.", SWITCH),
    Flag("--fission", "List what would not carry over from a cluster that runs Fission.", SWITCH),
    example="check",
)
def check(call: Call) -> None:
    """Find what is missing or wrong, and say how to fix it.

    It looks at the components, at resources in every namespace, and at this machine unless the
    server is named by an address. A fault gives status 1.
    """
    faults = []
    for number, (title, findings) in enumerate(_sections(call)):
        terminal.say(("\n" if number else "") + f"{title}\n{_RULE}")
        for finding in _surviving_errors(findings):
            text = finding.text.strip().replace("\n", "\n  ")
            terminal.say(f"{_MARKS[finding.level]} {text}")
            if finding.fix:
                terminal.say(f"  Fix: {finding.fix}")
            if finding.level == "fault":
                faults.append(finding.text)
    if faults:
        raise FissileError(faults[0] if len(faults) == 1 else f"{len(faults)} faults; see above")


def _sections(call: Call) -> Iterator[tuple[str, Iterable[Finding]]]:
    call.at_most_one("pre", "fission")
    if call["fission"]:
        from fissile.cli.checks.migration import check_cluster

        yield "moving from Fission", check_cluster(call["kube-context"] or "")
        return
    status = None
    if not call["pre"]:
        try:
            status = call.client.status()
        except FissileError as error:
            yield "fission-services", [Finding("fault", str(error))]
    if status:
        yield "fission-services", server.check_services(status)
        yield "fission-version", server.check_versions(status)
        client = call.client
        checks = (server.check_resources, server.check_events, server.check_runs)
        yield "resources", chain.from_iterable(check(client) for check in checks)
    if call["pre"] or not call.names_server:
        yield "machine", _check_machine(call, answers=bool(status))


def _check_machine(call: Call, answers: bool) -> Iterator[Finding]:
    from fissile.cli.checks import machine

    yield from machine.check_folder(home())
    local = running_server()
    yield from machine.check_compiled(local)
    if local is None:
        yield from machine.check_start()
        return
    yield from machine.check_crashes(local)
    if answers:
        environments = call.client.all("Environment", all_namespaces=True)
        yield from machine.check_runtimes(environments, local)
        yield from machine.check_isolation(local)


def _surviving_errors(findings: Iterable[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except FissileError as error:
        yield Finding("fault", f"this part could not be checked: {error}")
