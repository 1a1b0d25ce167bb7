"""`fissile fn state`"""

import os
import sys
from itertools import islice

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import (
    ALL_NAMESPACES,
    COUNT,
    DURATION,
    OBJECT_NAME,
    OUTPUT,
    Flag,
    Value,
    one_of,
    whole_number,
)
from fissile.cli.groups import Group
from fissile.cli.output import Columns, print_document, print_table, size, timestamp
from fissile.client.documents import dig, payload_of
from fissile.client.state import Keyspace, keyspaces
from fissile.model.errors import Invalid
from fissile.model.state import LARGEST_VALUE, check_key

group = Group("state", "The values that functions keep.", example="fn state list --name counter")

_WHOSE = (
    Flag("--name", "The function whose keyspace it is.", OBJECT_NAME),
    Flag("--keyspace", "The keyspace, such as an app's name.", Value("NAME")),
)
_KEY = Flag("--key", "The key.", Value("KEY", check_key), required=True, positional=True)
_VERSION = Flag(
    "--if-version",
    "Only at this version. 0 is while the key is absent.",
    whole_number(0, 2**63 - 1),
)
_KEY_COLUMNS: Columns = {
    "KEY": "key",
    "VERSION": "version",
    "SIZE": lambda it: size(it["size"]),
    "EXPIRES": lambda it: timestamp(it["expires"]),
}
_KEYSPACE_COLUMNS: Columns = {
    "NAME": "name",
    "NAMESPACE": "namespace",
    "KEYS": "keys",
    "LIMIT": lambda it: it["max_keys"] or None,
    "SIZE": lambda it: size(it["size"]),
    "FUNCTIONS": lambda it: ",".join(it["functions"]),
}


def _keyspace(call: Call) -> Keyspace:
    call.at_most_one("name", "keyspace")
    name = call["keyspace"]
    if call["name"]:
        spec = call.client.get("Function", call["name"])["spec"]
        if spec.get("state") is None:
            raise Invalid(
                f"function {call['name']!r} keeps no state; turn that on with "
                f"`fissile fn update --name {call['name']} --state`"
            )
        name = dig(spec, "state.keyspace") or call["name"]
    if not name:
        raise Invalid("say whose state: give --name FUNCTION, or --keyspace")
    return Keyspace(call.client.transport, call.namespace, name)


@group.action(
    "get",
    *_WHOSE,
    _KEY,
    Flag("--output -o", "Also print its version and expiry.", one_of("json", "yaml")),
    example="fn state get --name counter --key visits",
)
def get(call: Call) -> None:
    """Print a key's value."""
    found = _keyspace(call).get(call["key"])
    if not print_document(call["output"], found):
        terminal.emit([payload_of(found)])


@group.action(
    "set",
    *_WHOSE,
    _KEY,
    Flag("--value", "The value, or - for standard input. The SDK reads JSON.", required=True),
    Flag("--ttl", "When it expires: the function's --state-ttl unless given.", DURATION),
    _VERSION,
    example="fn state set --name counter --key visits --value 0",
)
def put(call: Call) -> None:
    """Give a key a value."""
    keyspace, given = _keyspace(call), call["value"]
    value = sys.stdin.buffer.read(LARGEST_VALUE + 1) if given == "-" else os.fsencode(given)
    version = keyspace.put(call["key"], value, call["ttl"] or "", call["if-version"])
    terminal.say(f"key '{call['key']}' set, at version {version}")


@group.action("delete", *_WHOSE, _KEY, _VERSION, example="fn state delete --name counter --key a")
def delete(call: Call) -> None:
    """Delete a key, if it is there."""
    _keyspace(call).delete(call["key"], call["if-version"])
    terminal.say(f"key '{call['key']}' deleted")


@group.action(
    "list ls",
    *_WHOSE,
    Flag("--prefix", "Only the keys that start with this."),
    Flag("--limit", "The most to list: all unless given.", COUNT),
    OUTPUT,
    example="fn state list --name counter --prefix cart/",
)
def list_keys(call: Call) -> None:
    """List the keys, in order. -o wide adds their versions, sizes and expiry."""
    keys = islice(_keyspace(call).keys(call["prefix"] or ""), call["limit"] or None)
    if not call["output"]:
        for each in keys:
            terminal.say(terminal.one_line(each["key"]))
    elif not print_document(call["output"], found := list(keys)):
        print_table(_KEY_COLUMNS, found)


@group.action("keyspaces", ALL_NAMESPACES, OUTPUT, example="fn state keyspaces -A")
def list_keyspaces(call: Call) -> None:
    """List the keyspaces, with those whose functions are gone."""
    found = keyspaces(call.client.transport, None if call["all-namespaces"] else call.namespace)
    if not print_document(call["output"], found):
        print_table(_KEYSPACE_COLUMNS, found)


@group.action("purge", *_WHOSE, example="fn state purge --keyspace shop")
def purge(call: Call) -> None:
    """Delete all of a keyspace's keys for good."""
    keyspace = _keyspace(call)
    keyspace.purge()
    terminal.say(f"keyspace '{keyspace.name}' purged")
