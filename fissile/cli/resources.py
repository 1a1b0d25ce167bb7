"""What the commands of every kind of resource have in common."""

import re
import time
from collections.abc import Sequence

from fissile.cli import terminal
from fissile.cli.brief import brief_columns
from fissile.cli.call import Call
from fissile.cli.columns import AGE, columns_of
from fissile.cli.flags import (
    ALL_NAMESPACES,
    IGNORE_NOT_FOUND,
    NAME,
    OBJECT_NAME,
    OUTPUT,
    PATH,
    SECONDS,
    SWITCH,
    Flag,
    Value,
)
from fissile.cli.groups import Command, Group
from fissile.cli.output import (
    Columns,
    is_for_a_person,
    print_conditions,
    print_document,
    print_list,
    print_table,
)
from fissile.cli.short_versions import spell_out_pin
from fissile.client.documents import Json, condition, dig, merged
from fissile.model.errors import FissileError, Invalid, NotFound
from fissile.model.kinds import KIND_TABLE
from fissile.model.names import APP_LABEL

POLL_INTERVAL = 0.1

MADE_UP_NAME = Flag(
    "--name", "Its name. Without one, it gets a UUID.", OBJECT_NAME, positional=True
)
SPEC = (
    Flag("--spec", "Write it into the spec folder, in place of creating it.", SWITCH),
    Flag("--dry", "Print it as YAML, in place of creating it.", SWITCH),
    Flag("--specdir", "The spec folder, for --spec.", PATH, default="specs"),
)
LISTING = (ALL_NAMESPACES, Flag("--app", "Only those of this app.", OBJECT_NAME), OUTPUT)


def new_uuid() -> str:
    import uuid

    return str(uuid.uuid4())


def _condition(text: str) -> tuple[str, str]:
    found = re.fullmatch(r"condition=(\w+)(?:=(true|false|unknown))?", text, re.IGNORECASE)
    if found is None:
        raise Invalid("write it as condition=TYPE or condition=TYPE=False")
    return found[1], (found[2] or "True").title()


def manifest(kind: str, name: str, *patches: Json) -> Json:
    resource = {
        "apiVersion": KIND_TABLE[kind].api_version,
        "kind": kind,
        "metadata": {"name": name},
    }
    for patch in patches:
        resource = merged(resource, patch)
    return resource


def writes_spec(call: Call) -> bool:
    return bool(call.given("spec", "dry") and (call["spec"] or call["dry"]))


def need_changes(*patches: object) -> None:
    if not any(patches):
        raise Invalid("nothing to update; give a flag to change, as --help lists them")


def warn_if_behind(call: Call, function: Json) -> None:
    found = condition(function, "UpToDate")
    if found.get("status") == "False":
        call.warn(
            f"function '{function['metadata']['name']}' is not up to date: {found['message']}"
        )


class ResourceGroup(Group):
    """The commands of one kind. `noun` is what its messages call it."""

    def __init__(self, name: str, kind: str, noun: str, summary: str, *, example: str) -> None:
        super().__init__(name, summary, example=example)
        self.kind = kind
        self.noun = noun
        self._short_name = example.split()[0]

    def create(self, call: Call, *patches: Json) -> str | None:
        """Creates it and returns its name, unless --spec or --dry sends it elsewhere."""
        name = call["name"] or new_uuid()
        resource = manifest(self.kind, name, call.fields(), *patches)
        spell_out_pin(resource)
        if writes_spec(call):
            from fissile.cli.saving import save

            save(call, [resource])
            return None
        call.client.create(resource)
        terminal.say(f"{self.noun} '{name}' created")
        return name

    def update(self, call: Call, patch: Json, noun: str = "", *, force: bool = False) -> None:
        need_changes(patch)
        spell_out_pin(patch, lambda: call.client.get(self.kind, call["name"]))
        call.client.patch(self.kind, call["name"], patch, force=force)
        terminal.say(f"{noun or self.noun} '{call['name']}' updated")

    def delete(self, call: Call, name: str, *, force: bool = False) -> None:
        try:
            call.client.delete(self.kind, name, force=force)
        except NotFound:
            if not call["ignorenotfound"]:
                raise
        else:
            terminal.say(f"{self.noun} '{name}' deleted")

    def listed(self, call: Call) -> list[Json]:
        found = call.client.all(self.kind, all_namespaces=call["all-namespaces"])
        if app := call["app"]:
            return [it for it in found if dig(it, "metadata.labels", {}).get(APP_LABEL) == app]
        return found

    def print_list(
        self, call: Call, resources: Sequence[Json], more: Columns | None = None
    ) -> None:
        if is_for_a_person(call["output"]):
            print_list(None, brief_columns(call, self.kind, resources), resources)
            for resource in resources:
                warn_if_behind(call, resource)
        elif not print_document(call["output"], resources):
            self._print_whole(call, resources, more)

    def _print_whole(self, call: Call, resources: Sequence[Json], more: Columns | None) -> None:
        wide = AGE if call["output"] == "wide" else {}
        print_table({**columns_of(self.kind), **(more or {}), **wide}, resources)
        for resource in resources:
            warn_if_behind(call, resource)

    def print_one(self, call: Call, resource: Json, more: Columns | None = None) -> None:
        if not print_document(call["output"], resource):
            self._print_whole(call, [resource], more)
            print_conditions(resource)

    def add_list(self) -> None:
        def list_all(call: Call) -> None:
            """List them."""
            self.print_list(call, self.listed(call))

        self.add(Command("list ls", list_all, LISTING, f"{self._short_name} list -o wide"))

    def add_get(self, sample: str) -> None:
        def get(call: Call) -> None:
            """Show one."""
            self.print_one(call, call.client.get(self.kind, call["name"]))

        example = f"{self._short_name} get --name {sample} -o yaml"
        self.add(Command("get", get, (NAME, OUTPUT), example))

    def add_delete(self, sample: str, force: Flag | None = None) -> None:
        def delete(call: Call) -> None:
            """Delete one."""
            self.delete(call, call["name"], force=bool(force and call["force"]))

        flags = (NAME, IGNORE_NOT_FOUND, *([force] if force else []))
        self.add(Command("delete", delete, flags, f"{self._short_name} delete --name {sample}"))

    def add_wait(self, sample: str) -> None:
        def wait(call: Call) -> None:
            """Wait until one has a condition."""
            found = self.await_condition(call, *call["for"])
            met = f"{found['type']}={found['status']}"
            terminal.say(f"{self.kind.lower()}/{call['name']} condition met: {met}")

        flags = (
            NAME,
            Flag("--for", "condition=TYPE[=STATUS]", Value("CONDITION", _condition), required=True),
            Flag("--timeout", "How long to wait.", SECONDS, default="60s"),
        )
        example = f"{self._short_name} wait --name {sample} --for condition=Ready"
        self.add(Command("wait", wait, flags, example))

    def await_condition(self, call: Call, wanted: str, status: str) -> Json:
        deadline = time.monotonic() + call["timeout"]
        subject = f"{self.kind.lower()}/{call['name']}"
        while True:
            resource = call.client.get(self.kind, call["name"])
            found = condition(resource, wanted)
            if found.get("status") == status:
                return found
            if time.monotonic() >= deadline:
                break
            time.sleep(POLL_INTERVAL)
        types = ", ".join(one["type"] for one in dig(resource, "status.conditions", ()))
        why = f"it has no such condition, only: {types or 'none'}"
        if found:
            why = f"it is {found['status']}: {found.get('message') or found.get('reason')}"
        raise FissileError(f"timed out waiting for {subject} to have {wanted}={status}; {why}")
