"""`fissile spec`"""

import subprocess
from collections import Counter
from pathlib import Path

from fissile.cli import terminal
from fissile.cli.applying import DRY_RUN, WAIT, finish, print_deletions, print_summary, report, send
from fissile.cli.call import Call
from fissile.cli.columns import columns_of
from fissile.cli.flags import ALL_NAMESPACES, NO_CHECK, OUTPUT, PATH, SWITCH, Flag, one_of
from fissile.cli.groups import Group
from fissile.cli.output import print_document, print_table
from fissile.cli.resources import new_uuid
from fissile.client.changes import Changes
from fissile.client.documents import merged
from fissile.client.transport import Unreachable
from fissile.model.errors import FissileError, Forbidden, Invalid, Unavailable
from fissile.model.kinds import KIND_TABLE
from fissile.specs import applying
from fissile.specs.folder import initialise, read_folder
from fissile.specs.manifests import Deployment, Manifests
from fissile.specs.references import check_references
from fissile.specs.watching import Watch
from fissile.specs.writing import kubify, root_of

group = Group(
    "spec", "Keep a project's resources in a folder of YAML.", example="spec apply --wait"
)

_SPECDIR = Flag("--specdir", "The spec folder.", PATH, default="specs")
FOLDER = (
    _SPECDIR,
    Flag("--specignore", "The file in it that lists what to skip.", PATH, default=".specignore"),
)
ALLOW_CONFLICTS = Flag(
    "--allowconflicts", "Take over objects of the same name that the specs did not make.", SWITCH
)
DELETE = Flag(
    "--delete", "Also delete what the specs made and no longer name; with -n, only there.", SWITCH
)
_FORCE_NAMESPACE = "Put every object into the current namespace, whichever it names."
# Fission's headings, in its order.
_FISSION_HEADINGS = {
    "Function": "Functions",
    "Environment": "Environments",
    "Package": "Packages",
    "CanaryConfig": "Canary Config",
    "HTTPTrigger": "HTTP Triggers",
    "MessageQueueTrigger": "MessageQueue Triggers",
    "TimeTrigger": "Time Triggers",
    "KubernetesWatchTrigger": "Kube Watchers",
    "FunctionAlias": "FunctionAliases",
    "Secret": "Secrets",
    "ConfigMap": "ConfigMaps",
}
_HEADINGS = _FISSION_HEADINGS | {
    kind: f"{kind}s" for kind in KIND_TABLE if kind not in _FISSION_HEADINGS
}


def _read(call: Call, *, force_namespace: bool = False) -> Manifests:
    return read_folder(
        Path(call["specdir"]),
        call.namespace,
        ignore_file=call["specignore"],
        force_namespace=force_namespace,
    )


def _deployment(call: Call, manifests: Manifests) -> Deployment:
    report(call, manifests)
    assert manifests.deployment, "a folder without one has an error"
    return manifests.deployment


def _uid(call: Call) -> str:
    """Finding a folder's live objects needs only its uid, whatever else is wrong with it."""
    manifests = _read(call)
    return (manifests.deployment or _deployment(call, manifests)).uid


@group.action(
    "init",
    _SPECDIR,
    Flag("--name", "The project's name: its folder's unless given."),
    Flag("--deployid --id", "What marks its objects: a new UUID unless given."),
    example="spec init",
)
def init(call: Call) -> None:
    """Make a spec folder."""
    folder = Path(call["specdir"])
    initialise(folder, call["name"] or kubify(root_of(folder).name), call["deployid"] or new_uuid())
    terminal.say(f"Creating fission spec directory '{folder}'")


@group.action("validate", *FOLDER, ALLOW_CONFLICTS, example="spec validate")
def validate(call: Call) -> None:
    """Check the specs, and the files that they name. It needs no server."""
    manifests = _read(call)
    uid = _deployment(call, manifests).uid
    terminal.say(f"DeployUID: {uid}\nResources:")
    counts = Counter(key.kind for key in manifests.resources)
    for kind, heading in _HEADINGS.items():
        if counts[kind]:
            terminal.say(f" * {counts[kind]} {heading}")
    terminal.say(f" * {len(manifests.uploads)} ArchiveUploadSpec")
    live: applying.Live = {}
    try:
        live = applying.read_live(call.client)
    except (Unavailable, Forbidden):
        call.note("No server answered, so clashes with live objects were not looked for.")
    check_references(manifests, live)
    if not call["allowconflicts"]:
        applying.check_conflicts(manifests, uid, live)
    with Changes() as changes:
        applying.add_manifests(changes, manifests)
    report(call, manifests)
    terminal.say("Validation Successful")


@group.action(
    "apply",
    *FOLDER,
    WAIT,
    NO_CHECK,
    DELETE,
    Flag("--watch", "Stay, and apply again whenever a file changes.", SWITCH),
    DRY_RUN,
    ALLOW_CONFLICTS,
    Flag("--force-namespace --force", _FORCE_NAMESPACE, SWITCH),
    Flag("--commitlabel", "Label each object with the Git commit.", SWITCH),
    Flag(
        "--validation",
        "false lets objects refer to what is not in the specs.",
        one_of("true", "false"),
    ),
    example="spec apply --wait",
)
def apply(call: Call) -> None:
    """Make the server match the specs: all of the changes, or none."""
    while call["watch"]:
        watch = Watch(Path(call["specdir"]))
        try:
            manifests = _read(call, force_namespace=call["force-namespace"])
            watch.include(manifests.uploads.values())
            _apply(call, manifests)
        except FissileError as error:
            # No edit of the files would fix these.
            if not Path(call["specdir"]).is_dir() or isinstance(error, Unreachable):
                raise
            terminal.note(f"Error: {error}")
        terminal.say("Watching files for changes...")
        watch.wait()
        terminal.say("Noticed a file change, reapplying specs...")
    _apply(call, _read(call, force_namespace=call["force-namespace"]))


def _apply(call: Call, manifests: Manifests) -> None:
    report(call, manifests)
    commit = {"metadata": {"labels": {"commit": _commit(call)}}} if call["commitlabel"] else {}
    patch, to_delete = applying.prepare(
        manifests,
        applying.read_live(call.client),
        validate=call["validation"] != "false",
        take_over=call["allowconflicts"],
        delete=call["delete"],
        only_namespace=call.chosen_namespace,
    )
    outcomes = send(call, manifests, merged(patch, commit), to_delete, dry_run=call["dry-run"])
    print_summary(outcomes, call["dry-run"])
    finish(call, manifests, outcomes)


def _commit(call: Call) -> str:
    def git(*arguments: str) -> str:
        done = subprocess.run(
            ["git", *arguments],
            cwd=call["specdir"],
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise Invalid(
                f"--commitlabel needs {call['specdir']} to be in a Git work tree with a commit"
            )
        return done.stdout.strip()

    if git("status", "--porcelain"):
        call.warn("the work tree has changes that the labelled commit lacks")
    return git("rev-parse", "HEAD")


@group.action(
    "destroy",
    *FOLDER,
    Flag("--force", "Delete all that the specs ever made, named or not, used or not.", SWITCH),
    Flag("--force-namespace", _FORCE_NAMESPACE, SWITCH),
    DRY_RUN,
    example="spec destroy",
)
def destroy(call: Call) -> None:
    """Delete the objects that the specs name; with -n, only those in that namespace."""
    manifests = _read(call, force_namespace=call["force-namespace"])
    if call["force"]:
        to_delete = applying.owned_by(_uid(call), applying.read_live(call.client))
    else:
        manifests.raise_errors()
        to_delete = list(manifests.resources)
    known = len(manifests.warnings)
    allowed = applying.deletable(manifests, to_delete, call.chosen_namespace)
    for warning in manifests.warnings[known:]:
        call.warn(warning)
    if call.chosen_namespace and len(allowed) < len(to_delete):
        call.note(f"{len(to_delete) - len(allowed)} object(s) in other namespaces stay")
    with Changes() as changes:
        for key in applying.last_first(allowed):
            changes.delete(*key, force=call["force"])
        outcomes = applying.commit(call.client, changes, Manifests(), dry_run=call["dry-run"])
    print_deletions(outcomes, call["dry-run"])


@group.action(
    "list ls",
    *FOLDER,
    Flag("--deployid --id", "The uid to look for, in place of the folder's."),
    ALL_NAMESPACES,
    OUTPUT,
    example="spec list -A",
)
def list_all(call: Call) -> None:
    """List the live objects that the specs made."""
    uid = call["deployid"] or _uid(call)
    live = applying.read_live(call.client)
    owned = [
        live[key]
        for key in applying.owned_by(uid, live)
        if call["all-namespaces"] or key.namespace == call.namespace
    ]
    if print_document(call["output"], owned):
        return
    hidden = () if call["output"] == "wide" else ("READY", "NAMESPACE")
    for kind, heading in _HEADINGS.items():
        if found := [resource for resource in owned if resource["kind"] == kind]:
            terminal.say(f"{heading}:")
            print_table({k: v for k, v in columns_of(kind).items() if k not in hidden}, found)
            terminal.say()
