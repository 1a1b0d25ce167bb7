"""A workflow's graph as a Mermaid state diagram."""

import base64
import json
import zlib
from collections.abc import Iterator, Mapping

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.commands.console import open_in_browser
from fissile.cli.flags import SWITCH, Flag
from fissile.client.documents import Json

OPEN = Flag("--open", "Also draw it in a browser, with the viewer at mermaid.live.", SWITCH)

_COLORS = {"succeeded": "#2e7d32", "failed": "#c62828", "running": "#1565c0", "waiting": "#a15c00"}
_SIGNS = {
    "stringEquals": "=",
    "numericEquals": "=",
    "booleanEquals": "=",
    "numericGreaterThan": ">",
    "numericLessThan": "<",
    "isPresent": "is present =",
    "isNull": "is null =",
}


def show(call: Call, spec: Json, marks: Mapping[str, str] | None = None) -> None:
    text = mermaid(spec, marks or {})
    terminal.say(text)
    if call["open"]:
        packed = zlib.compress(json.dumps({"code": text, "mermaid": "{}"}).encode())
        # After the `#`, which a browser does not send.
        link = f"https://mermaid.live/view#pako:{base64.urlsafe_b64encode(packed).decode()}"
        if not open_in_browser(link):
            call.note(f"No browser opened here; open this link yourself: {link}")


def mermaid(spec: Json, marks: Mapping[str, str]) -> str:
    """`marks` colors states: by `name`, or in a branch by `fan-out/branch's index/name`."""
    ids: dict[str, str] = {}
    lines = ["stateDiagram-v2", *_graph(spec, "", ids)]
    for mark, color in _COLORS.items():
        if marked := [ids[key] for key in marks if marks[key] == mark and key in ids]:
            lines += [
                f"classDef {mark} fill:{color},color:#fff",
                f"class {','.join(marked)} {mark}",
            ]
    return "\n    ".join(lines)


def _graph(graph: Json, scope: str, ids: dict[str, str]) -> Iterator[str]:
    def id_of(name: str) -> str:
        # A name may be one of Mermaid's own words, or be used again in a branch.
        return ids.setdefault(scope + name, f"s{len(ids)}")

    for name, state in graph["states"].items():
        yield f'state "{_text(name + _note(state))}" as {id_of(name)}'
        if branches := state.get("branches"):
            yield f"state {id_of(name)} {{"
            for index, branch in enumerate(branches):
                yield from ["    --"] if index else []
                yield from (f"    {line}" for line in _graph(branch, f"{name}/{index}/", ids))
            yield "}"
    yield f"[*] --> {id_of(graph['startAt'])}"
    for name, state in graph["states"].items():
        edges = [
            (state.get("next"), ""),
            *((rule["next"], _rule(rule)) for rule in state.get("choices", ())),
            (state.get("default"), "otherwise"),
            *((catcher["next"], catcher["errorType"]) for catcher in state.get("catch", ())),
        ]
        for target, label in edges:
            if target:
                yield f"{id_of(name)} --> {id_of(target)}" + (label and f": {_text(label)}")
        if state.get("end") or state["type"] in ("Succeed", "Fail"):
            yield f"{id_of(name)} --> [*]"


def _note(state: Json) -> str:
    if state["type"] == "Map":
        return f" (each of {state['itemsPath']})"
    if state["type"] == "Wait":
        return f" ({state.get('duration') or 'signal ' + state['signal']})"
    return ""


def _rule(rule: Json) -> str:
    for word in ("and", "or"):
        if word in rule:
            return f" {word} ".join(map(_rule, rule[word]))
    if "not" in rule:
        return f"not {_rule(rule['not'])}"
    key = next(key for key in _SIGNS if key in rule)
    operand = rule[key] if key.startswith("numeric") else json.dumps(rule[key], ensure_ascii=False)
    return f"{rule['variable']} {_SIGNS[key]} {operand}"


def _text(label: str) -> str:
    """Whatever Mermaid could read as syntax becomes a character's number."""
    return "".join(c if c.isalnum() or c in " $.-=()" else f"#{ord(c)};" for c in label)
