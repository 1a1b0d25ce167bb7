"""Applies a spec folder or an app whenever one of its files is saved."""

import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from threading import Event

from fissile.apps.deploying import plain_path
from fissile.apps.project import USUAL_FILE, find
from fissile.cli.applying import follow_builds, report, send
from fissile.cli.call import Call
from fissile.cli.commands.deploy import compiling, send_app
from fissile.cli.dev.following import follow
from fissile.cli.dev.journal import tell
from fissile.client.documents import Json, dig
from fissile.model.errors import FissileError, Unavailable
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.specs import applying
from fissile.specs.applying import Outcome
from fissile.specs.folder import read_folder
from fissile.specs.manifests import Manifests
from fissile.specs.watching import Watch

_RETRY_INTERVAL = 1.0
_MOST_NAMED = 3


class Reloader:
    def __init__(self, call: Call, stopping: Event) -> None:
        # What it raises ends the run.
        self.after_applying: Callable[[Manifests], None] = lambda manifests: None
        self._call = call
        self._stopping = stopping
        self._folder = Path(call["specdir"])
        self._hints: set[str] = set()
        self._followed: set[str] = set()
        self._applied = False

    def run(self) -> None:
        outage = ""
        while not self._stopping.is_set():
            watch = self._watch()
            try:
                manifests = self._apply(watch)
            except Unavailable as error:
                if str(error) != outage:
                    tell("error", f"{error}\nThe files are applied once it answers.")
                outage = str(error)
                self._stopping.wait(_RETRY_INTERVAL)
                self._call.reconnect()
                continue
            except BrokenPipeError:
                raise
            except (FissileError, OSError) as error:
                kept = "The last good code keeps running. " if self._applied else ""
                tell("error", f"{error}\n{kept}Save a file to try again.")
            else:
                self.after_applying(manifests)
            outage = ""
            watch.wait(self._stopping)

    def _watch(self) -> Watch:
        return Watch(self._folder)

    def _send(self, watch: Watch) -> tuple[Manifests, list[Outcome]]:
        call = self._call
        manifests = read_folder(self._folder, call.namespace, ignore_file=call["specignore"])
        watch.include(manifests.uploads.values())
        report(call, manifests)
        live = applying.read_live(call.client)
        patch, to_delete = applying.prepare(
            manifests,
            live,
            take_over=call["allowconflicts"],
            delete=call["delete"],
            only_namespace=call.chosen_namespace,
        )
        self._follow(manifests)
        outcomes = send(call, manifests, patch, to_delete)
        follow_builds(call, manifests, outcomes, brief=True)
        return manifests, outcomes

    def _follow(self, manifests: Manifests) -> None:
        for namespace in {key.namespace for key in manifests.resources} - self._followed:
            self._followed.add(namespace)
            follow(self._call, namespace, self._stopping)

    def _apply(self, watch: Watch) -> Manifests:
        started = time.monotonic()
        manifests, outcomes = self._send(watch)
        changes = [
            f"{key.kind.lower()} {key.name} {result}"
            for key, result in outcomes
            if result not in ("unchanged", "absent")
        ]
        summary = f"{len(changes)} changes" if len(changes) > _MOST_NAMED else ", ".join(changes)
        elapsed = (time.monotonic() - started) * 1000
        hints = [hint for hint in self._things_to_try(manifests) if hint not in self._hints]
        self._hints.update(hints)
        self._applied = True
        tell("applied", f"{summary or 'nothing changed'} ({elapsed:.0f} ms)")
        for hint in hints:
            tell("try", hint)
        return manifests

    def _things_to_try(self, manifests: Manifests) -> Iterator[str]:
        router = self._call.client.router_address()
        typed = {
            dig(one.resource, "spec.topic")
            for key, one in manifests.resources.items()
            if key.kind == "TopicSchema"
        }
        for key, (_, resource) in manifests.resources.items():
            spec = resource.get("spec", {})
            if key.kind == "HTTPTrigger":
                path = plain_path(spec.get("prefix") or spec.get("relativeurl", ""))
                method = (spec.get("methods") or [spec.get("method") or "GET"])[0]
                flag = "" if method == "GET" else f"-X {method} "
                host = ["-H", f"Host: {spec['host']}"] if spec.get("host") else []
                yield f"curl {flag}{shlex.join([*host, f'{router}{path}'])}"
            elif key.kind == "MessageQueueTrigger" and _has_one_built_in_topic(resource):
                data = "JSON" if spec["topic"] in typed else "hello"
                yield f"fissile topic publish {spec['topic']} --data {data}"


class AppReloader(Reloader):
    def _watch(self) -> Watch:
        path = Path(self._call["app"] or USUAL_FILE)
        try:
            return find(path).watch()
        except (FissileError, OSError):
            # Sending reports it.
            return Watch(path)

    def _send(self, watch: Watch) -> tuple[Manifests, list[Outcome]]:
        with compiling(self._call, find(Path(self._call["app"] or USUAL_FILE))) as app:
            self._follow(app.manifests)
            return app.manifests, send_app(self._call, app)


def _has_one_built_in_topic(trigger: Json) -> bool:
    spec = MessageQueueTrigger.parse(trigger)[0].spec
    return spec.built_in and not {"*", ">"} & set(spec.topic)
