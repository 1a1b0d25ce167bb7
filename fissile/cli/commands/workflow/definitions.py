"""The commands about a workflow itself."""

from pathlib import Path

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.commands.workflow import diagram
from fissile.cli.flags import META, OBJECT_NAME, PATH, SWITCH, Flag
from fissile.cli.resources import SPEC, ResourceGroup, writes_spec
from fissile.client.documents import Json, merged
from fissile.model.errors import Invalid

group = ResourceGroup(
    "workflow",
    "Workflow",
    "workflow",
    "Workflows: steps, waits and fan-out that survive any crash.",
    example="workflow create --name fulfil -f fulfil.yaml",
)

_FILE = Flag("--file -f", "A Workflow manifest, or only its spec, in YAML or JSON.", PATH)
_NAME = Flag("--name", "Its name, in place of the one in the file.", OBJECT_NAME, positional=True)
_STORED = Flag("--name", "A workflow on the server.", OBJECT_NAME, positional=True)


def _read(call: Call, unnamed: str = "") -> Json:
    """The workflow in --file, checked. Each finding has its line."""
    from fissile.cli.applying import report
    from fissile.specs.documents import Document, parse_documents
    from fissile.specs.manifests import Manifests
    from fissile.specs.text import read_text

    if not (file := call["file"]):
        raise Invalid("give the workflow's file with --file")
    documents = parse_documents(read_text(Path(file), call.warn), file, call.warn)
    if len(documents) != 1 or not isinstance(documents[0].content, dict):
        raise Invalid(f"{file} must hold one workflow; `fissile apply -f` takes several objects")
    content = {key.lower(): value for key, value in documents[0].content.items()}
    lines = documents[0].lines
    if not content.keys() & {"kind", "spec"}:
        content = {"spec": documents[0].content}
        lines = {("spec", *path): line for path, line in lines.items()}
    if str(content.setdefault("kind", group.kind)).lower() != "workflow":
        raise Invalid(f"{file} holds a {str(content['kind'])[:64]}, not a Workflow")
    if not (name := call["name"]) and not content.get("metadata") and not (name := unnamed):
        raise Invalid(f"{file} names no workflow; give --name")
    if name and isinstance(metadata := content.get("metadata") or {}, dict):
        content["metadata"] = metadata | {"name": name}
    manifests = Manifests(call.namespace, force_namespace=bool(call.chosen_namespace))
    manifests.add(Document(file, documents[0].line, content, lines), Path())
    report(call, manifests)
    return next(iter(manifests.resources.values())).resource


@group.action("create", _NAME, _FILE, *META, *SPEC, example=group.example)
def create(call: Call) -> None:
    """Create a workflow from a file."""
    workflow = merged(_read(call), call.fields())
    metadata = workflow["metadata"]
    if writes_spec(call):
        from fissile.cli.saving import save

        if metadata["namespace"] == call.namespace:
            del metadata["namespace"]
        save(call, [workflow])
        return
    call.client.within(metadata["namespace"]).create(workflow)
    terminal.say(f"workflow '{metadata['name']}' created")


@group.action("update", _NAME, _FILE, *META, example="workflow update --name fulfil -f fulfil.yaml")
def update(call: Call) -> None:
    """Replace a workflow's spec. Runs that have begun keep the old one."""
    if call["name"] and not call["file"]:
        group.update(call, call.fields())
        return
    workflow = _read(call)
    name, client = (
        workflow["metadata"]["name"],
        call.client.within(workflow["metadata"]["namespace"]),
    )
    metadata = merged(client.get(group.kind, name)["metadata"], workflow["metadata"])
    replacement = merged(workflow | {"metadata": metadata}, call.fields())
    client.apply([{"resource": replacement, "mode": "replace"}])
    terminal.say(f"workflow '{name}' updated")


group.add_get("fulfil")
group.add_list()
group.add_delete("fulfil")
group.add_wait("fulfil")


def _given(call: Call) -> Json:
    if call["file"]:
        return _read(call, unnamed="workflow")
    if not call["name"]:
        raise Invalid("give a file with --file, or a stored workflow with --name")
    return call.client.get(group.kind, call["name"])


@group.action(
    "validate",
    _STORED,
    _FILE,
    Flag("--offline", "Do not ask the server whether its functions exist.", SWITCH),
    example="workflow validate -f fulfil.yaml",
)
def validate(call: Call) -> None:
    """Check a workflow, and warn of functions that do not exist."""
    if call["offline"] and not call["file"]:
        raise Invalid("--offline checks a file; give one with --file")
    workflow = _given(call)
    if not call["offline"]:
        from fissile.model.resources.workflow import Workflow

        client = call.client.within(workflow["metadata"]["namespace"])
        present = {function["metadata"]["name"] for function in client.all("Function")}
        for reference in Workflow.model_validate(workflow).spec.references:
            if reference.name not in present:
                call.warn(f"function {reference.name!r} does not exist; see `fissile fn create`")
    terminal.say("workflow is valid")


@group.action("graph", _STORED, _FILE, diagram.OPEN, example="workflow graph --name fulfil")
def graph(call: Call) -> None:
    """Print a workflow's graph in Mermaid."""
    spec = _given(call)["spec"]
    if "states" not in spec:
        raise Invalid("a workflow in code has no graph; `fissile workflow runs graph` draws a run")
    diagram.show(call, spec)
