"""What `spec apply`, `spec destroy` and `apply` share: sending manifests, and reporting."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fissile.cli import terminal
from fissile.cli.builds import wait_for_builds
from fissile.cli.call import Call
from fissile.cli.flags import SWITCH, Flag
from fissile.client.changes import Changes
from fissile.client.documents import Json
from fissile.model.kinds import COLLECTIONS
from fissile.specs.applying import Outcome, add_manifests, commit, packages_of
from fissile.specs.manifests import Key, Manifests

WAIT = Flag("--wait", "Wait for builds, and fail with the log if one fails.", SWITCH)
DRY_RUN = Flag("--dry-run", "Say what would change, and change nothing.", SWITCH)

_LOWER_CASE_KINDS = ("Environment", "Package", "Function", "Secret", "ConfigMap")


def report(call: Call, manifests: Manifests) -> None:
    """Prints the warnings so far, and stops at errors."""
    for warning in manifests.warnings:
        call.warn(warning)
    manifests.raise_errors()


def send(
    call: Call,
    manifests: Manifests,
    patch: Json | None = None,
    to_delete: Iterable[Key] = (),
    *,
    dry_run: bool = False,
) -> list[Outcome]:
    def warn(text: str) -> None:
        # The server repeats some of what was said already, with a file and a line.
        cause = text.partition(": ")[2] or text
        if not any(said.endswith(cause) for said in manifests.warnings):
            call.warn(text)

    with Changes() as changes:
        add_manifests(changes, manifests, patch)
        report(call, manifests)
        for key in to_delete:
            changes.delete(*key)
        client, progress = call.client.warning_to(warn), terminal.ProgressBar()
        return commit(client, changes, manifests, dry_run=dry_run, progress=progress)


def print_deletions(outcomes: Sequence[Outcome], dry_run: bool = False) -> None:
    verb = "Would delete" if dry_run else "Deleted"
    for key, result in outcomes:
        if result == "deleted":
            terminal.say(f"{verb} {key.kind} {key.namespace}/{key.name}")


def print_summary(outcomes: Sequence[Outcome], dry_run: bool = False) -> None:
    print_deletions(outcomes, dry_run)
    names: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for key, result in sorted(outcomes, key=lambda one: list(COLLECTIONS).index(one.key.kind)):
        if result not in ("unchanged", "absent"):
            names[key.kind, result].append(key.name)
    for (kind, result), found in names.items():
        noun = (kind.lower() if kind in _LOWER_CASE_KINDS else kind) + "s" * (len(found) > 1)
        verb = f"would be {result}" if dry_run else result
        terminal.say(f"{len(found)} {noun} {verb}: {', '.join(found)}")
    if not names:
        terminal.say("Everything up to date.")


def finish(call: Call, manifests: Manifests, outcomes: Sequence[Outcome]) -> None:
    """Honours --dry-run and --wait."""
    if call["dry-run"]:
        terminal.say("(dry run - no changes made)")
        return
    if call["wait"]:
        follow_builds(call, manifests, outcomes)


def follow_builds(
    call: Call, manifests: Manifests, outcomes: Sequence[Outcome], *, brief: bool = False
) -> None:
    packages = packages_of(call.client, manifests, outcomes)
    written = [package for package, result in packages.items() if result != "unchanged"]
    wait_for_builds(call, packages, written, brief=brief)
