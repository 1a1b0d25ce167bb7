"""Kubernetes' label and field selectors, read and applied here so that triggers share a watch."""

import re
from dataclasses import dataclass

from fissile.model.errors import Invalid

_WORD = r"[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-.a-z0-9]{{0,251}}[a-z0-9])?/)?{_WORD}"
_PRESENCE = re.compile(rf"(!?) ?({_KEY})")
_EQUALITY = re.compile(rf"({_KEY}) ?(==?|!=) ?({_WORD})?")
_MEMBERSHIP = re.compile(rf"({_KEY}) (in|notin) ?\(([^()]*)\)")
_LABEL_TERM = re.compile(r"(?:[^,(]|\([^()]*\)|\()*")
_FIELD_TERM = re.compile(r"(?:[^,\\]|\\.?)*", re.DOTALL)
_FIELD = re.compile(r"([A-Za-z][-.\w]*)(==?|!=)((?:[^=\\]|\\[\\,=])*)", re.ASCII)
_LONGEST = 4096


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    # None takes any value.
    values: frozenset[str] | None
    negated: bool = False

    def holds(self, value: str | None) -> bool:
        found = value is not None and (self.values is None or value in self.values)
        return found != self.negated


def parse_labels(text: str) -> tuple[Requirement, ...]:
    return tuple(_label(" ".join(term.split())) for term in _terms(text, _LABEL_TERM))


def parse_fields(text: str) -> tuple[Requirement, ...]:
    return tuple(map(_field, _terms(text, _FIELD_TERM)))


def valid_labels(labels: dict[str, str]) -> dict[str, str]:
    for key, value in labels.items():
        if not (re.fullmatch(_KEY, key) and re.fullmatch(f"(?:{_WORD})?", value)):
            raise Invalid(
                f"{f'{key}={value}'[:80]!r} cannot be a label: use up to 63 letters, digits, "
                "'-', '_' and '.'"
            )
    return labels


def _terms(text: str, term: re.Pattern[str]) -> list[str]:
    if len(text) > _LONGEST:
        raise Invalid(f"must be at most {_LONGEST} characters")
    terms, position = [], 0
    while text and position <= len(text) and (found := term.match(text, position)):
        terms.append(found[0])
        position = found.end() + 1
    return terms


def _label(term: str) -> Requirement:
    if found := _PRESENCE.fullmatch(term):
        return Requirement(found[2], None, bool(found[1]))
    if found := _EQUALITY.fullmatch(term):
        return Requirement(found[1], frozenset({found[3] or ""}), found[2] == "!=")
    if found := _MEMBERSHIP.fullmatch(term):
        values = frozenset(value.strip() for value in found[3].split(","))
        if all(re.fullmatch(f"(?:{_WORD})?", value) for value in values):
            return Requirement(found[1], values, found[2] == "notin")
    raise Invalid(
        f"{term[:80]!r} is not part of a label selector; join parts such as app=shop, app!=shop, "
        "'tier in (a,b)', 'tier notin (a,b)', app and !app with commas"
    )


def _field(term: str) -> Requirement:
    if not (found := _FIELD.fullmatch(term)) or not term.isprintable():
        raise Invalid(
            f"{term[:80]!r} is not part of a field selector; join parts such as "
            "status.phase=Running and metadata.name!=web with commas"
        )
    value = re.sub(r"\\(.)", r"\1", found[3])
    return Requirement(found[1], frozenset({value}), found[2] == "!=")
