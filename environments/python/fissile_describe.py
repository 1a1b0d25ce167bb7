"""Imports an app as an instance would, and writes down its resources, for `fissile deploy`.

`python fissile_describe.py ORDER ANSWER` names two files of JSON. The order has `code`, `module`,
and the `options` of an order to specialize.
"""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

# Last on the path, so that nothing here hides a module of the app's.
_HERE = str(Path(__file__).resolve().parent)
sys.path[:] = [*(entry for entry in sys.path if entry != _HERE), _HERE]

from fissile_runtime.loader import LoadError, Source, import_app  # noqa: E402
from fissile_runtime.virtualenv import activate  # noqa: E402


def describe(source: Source, name: str) -> dict[str, Any]:
    activate(source, source.options)
    module = import_app(source, name)
    variable, app = _app_in(module)
    compiling = importlib.import_module("fissile_sdk._app.compiling")
    references = importlib.import_module("fissile_sdk._app.references")
    resources = list(compiling.resources_of(app, f"{name}.{variable}"))
    return {
        "name": app.name,
        "where": app.where,
        "entry": f"{name}.{variable}",
        "environment": app.environment,
        "resources": [_as_json(each) for each in resources],
        "configuration": list(compiling.configuration_of(app)),
        "arguments": compiling.arguments_of(app),
        "publishes": references.topics_of(app),
        "topics": [(topic.staged_name, topic.where) for topic in app.topics.values()],
        "imported": [str(vars(each).get("__file__")) for each in _modules()],
    }


def _modules() -> list[ModuleType]:
    return [each for each in list(sys.modules.values()) if type(each) is ModuleType]


def _app_in(module: ModuleType) -> tuple[str, Any]:
    kind = importlib.import_module("fissile_sdk").App
    apps = {name: value for name, value in vars(module).items() if type(value) is kind}
    own = {name: app for name, app in apps.items() if app.where.file == module.__file__} or apps
    if len(set(own.values())) != 1:
        found = f"several apps ({', '.join(own)})" if own else "no app"
        raise LoadError(f'it has {found}; it needs one, as in app = App("shop")')
    return next(iter(own.items()))


def _as_json(resource: Any) -> object:
    declarations = importlib.import_module("fissile_sdk._app.declarations")
    with declarations.blaming(resource.where, "an option"):
        return json.loads(json.dumps(resource))


def _failure(source: Source, error: BaseException) -> dict[str, Any]:
    if type(error).__name__ == "AppError" and hasattr(error, "problem"):
        return {"error": error.problem, "where": vars(error)["where"]}
    if isinstance(error, LoadError):
        return {"error": str(error)}
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.filename, frame.lineno) for frame in frames]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    own = [place for place in places if place[0].startswith(source.path)]
    text = source.describe_load_failure(error).rstrip()
    if isinstance(error, KeyError) and frames[-1].filename in (os.__file__, "<frozen os>"):
        text += (
            "\nA deploy imports the app here, without its secrets and variables; "
            "read them in a handler, or in an @app.startup function"
        )
    return {"error": f"the app does not import:\n{text}", "where": own[-1] if own else None}


def main() -> None:
    order_file, answer_file = map(Path, sys.argv[1:])
    del sys.argv[1:]
    order = json.loads(order_file.read_bytes())
    source = Source(order["code"], True, order["code"], order["options"])
    try:
        answer = describe(source, order["module"])
    except BaseException as error:
        answer = _failure(source, error)
    answer_file.write_text(json.dumps(answer))
    sys.stdout.flush()
    # Without waiting for threads that the import started.
    os._exit(0)


if __name__ == "__main__":
    main()
