"""Short ways to write graphs."""


def onward(fields):
    return fields if "next" in fields else {"end": True} | fields


def task(function="work", **fields):
    return {"type": "Task", "function": {"name": function}, **onward(fields)}


def wait(**fields):
    return {"type": "Wait", **onward(fields)}


def choice(*rules, **fields):
    return {"type": "Choice", "choices": list(rules), **fields}


def parallel(*branches, **fields):
    return {"type": "Parallel", "branches": list(branches), **onward(fields)}


def each(branch, items="$", **fields):
    return {"type": "Map", "itemsPath": items, "branches": [branch], **onward(fields)}


def graph(**states):
    return {"startAt": next(iter(states)), "states": states}


def workflow(spec, name="flow"):
    return {"kind": "Workflow", "metadata": {"name": name}, "spec": spec}


SUCCEED, FAIL = {"type": "Succeed"}, {"type": "Fail"}
