"""A surface is what a version offers: for each section, its subjects and the facts about each.

A plain fact must stay. A fact that starts with "requires" is a demand on users: it may go, and a
subject that was recorded may not gain one.
"""

import math
from collections import defaultdict
from pathlib import Path

import yaml

RECORDS = Path(__file__).with_name("releases")
REQUIRES = "requires "


def collect(pairs):
    """A section, from pairs of a subject and a fact. None stands for the subject alone."""
    section = defaultdict(set)
    for subject, fact in pairs:
        section[subject] |= {fact} - {None}
    return {subject: sorted(facts) for subject, facts in sorted(section.items())}


def breaks(recorded, current):
    """Each way in which a user of the recorded section would fail on the current one."""
    found = []
    for subject, facts in recorded.items():
        if subject not in current:
            found.append(f"{subject} is gone")
            continue
        before, now = set(facts), set(current[subject])
        found += [f"{subject} lost {it}" for it in before - now if not it.startswith(REQUIRES)]
        found += [f"{subject} now {it}" for it in now - before if it.startswith(REQUIRES)]
    return sorted(found)


def releases():
    """The released commits. Each has a record."""
    return sorted(path.stem for path in RECORDS.glob("*.yaml"))


def read(commit):
    text = (RECORDS / f"{commit}.yaml").read_text(encoding="utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def dump(surface):
    """YAML whose lines break between facts, and never inside one."""
    lines = []
    for name, section in sorted(surface.items()):
        lines.append(f"{name}:")
        for subject, facts in section.items():
            line = yaml.safe_dump({subject: facts}, default_flow_style=None, width=math.inf)
            first, *rest = line.strip().split(", ")
            lines.append(f"  {first}")
            for fact in rest:
                if len(lines[-1]) + len(fact) > 96:
                    lines[-1:] = [f"{lines[-1]},", f"    {fact}"]
                else:
                    lines[-1] += f", {fact}"
    return "\n".join(lines) + "\n"
