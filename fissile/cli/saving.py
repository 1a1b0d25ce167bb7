"""`--spec` and `--dry`: a create command's resources as manifests, with no server."""

from collections.abc import Sequence
from pathlib import Path

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.files import write_download
from fissile.client.documents import Json, merged
from fissile.model.errors import Conflict, NotFound
from fissile.model.resources.kinds import BY_KIND
from fissile.specs.folder import read_folder
from fissile.specs.manifests import Key, Manifests
from fissile.specs.text import read_text
from fissile.specs.writing import UPLOAD_KIND, to_yaml

_FILE_PREFIXES = {
    "Environment": "env",
    "HTTPTrigger": "route",
    "MessageQueueTrigger": "mqtrigger",
    "KubernetesWatchTrigger": "kubewatch",
}


def save(call: Call, documents: Sequence[Json]) -> None:
    """All go into one file, named after the function among them, or else after the last."""
    documents = [_checked(call, document) for document in documents]
    text = "---\n".join(map(to_yaml, documents))
    if call["dry"]:
        terminal.say(text.removesuffix("\n"))
        return
    existing = _read_specs(call).resources
    resources = [document for document in documents if document["kind"] != UPLOAD_KIND]
    for resource in resources:
        key = Key(resource["kind"], call.namespace, resource["metadata"]["name"])
        if key in existing:
            where = existing[key].document.where()
            raise Conflict(f"{key.kind} '{key.name}' is already in {where}; edit it there")
    main = next((one for one in resources if one["kind"] == "Function"), resources[-1])
    prefix = _FILE_PREFIXES.get(main["kind"], main["kind"].lower())
    path = Path(call["specdir"]) / f"{prefix}-{main['metadata']['name']}.yaml"
    if path.exists():
        text = read_text(path, call.warn).removesuffix("\n") + "\n---\n" + text
    write_download([text.encode()], str(path))
    if main["kind"] == "Secret":
        path.chmod(0o600)
    for document in documents:
        name = document.get("name") or document["metadata"]["name"]
        terminal.say(f"Saving {document['kind']} '{call.chosen_namespace}/{name}' to '{path}'")


def environment_in_specs(call: Call, package: str) -> str:
    if call["dry"] and call["env"] and not Path(call["specdir"]).is_dir():
        return str(call["env"])
    found = _read_specs(call).resources.get(Key("Package", call.namespace, package))
    if found is None:
        raise NotFound(f"the specs have no package '{package}'; add it with `pkg create --spec`")
    return str(found.resource["spec"]["environment"]["name"])


def _read_specs(call: Call) -> Manifests:
    manifests = read_folder(Path(call["specdir"]), call.namespace)
    manifests.raise_errors()
    return manifests


def _checked(call: Call, document: Json) -> Json:
    if document["kind"] == UPLOAD_KIND:
        return document
    if call.chosen_namespace:
        document = merged(document, {"metadata": {"namespace": call.chosen_namespace}})
    _, warnings = BY_KIND[document["kind"]].parse(document, in_specs=True)
    for warning in warnings:
        call.warn(warning)
    return document
