"""One run of one command: the flags that it was given, and its way to the server."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fissile.cli import terminal
from fissile.cli.flags import OLD_NAMESPACES, SWITCH, Flag
from fissile.client import Client
from fissile.client.discovery import find_router
from fissile.client.documents import Json, put
from fissile.model.errors import Invalid
from fissile.model.names import check_name

if TYPE_CHECKING:
    from fissile.cli.cluster import Installation


class Call:
    def __init__(self, flags: Iterable[Flag], given: Mapping[str, Any]) -> None:
        self._flags = {flag.key: flag for flag in flags}
        self._given = given
        self._warned: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        """The flag's value, or its default. A repeatable flag's is a tuple."""
        flag = self._flags[key]
        if key in self._given:
            return self._given[key]
        if isinstance(flag.default, str):
            return flag.value.parse(flag.default)
        if flag.default is None and flag.repeat:
            return ()
        return False if flag.value is SWITCH else flag.default

    def given(self, *keys: str) -> list[str]:
        """Those of these flags that are on the command line, with their dashes."""
        return [f"--{key}" for key in keys if key in self._given]

    def at_most_one(self, *keys: str) -> None:
        if len(given := [name for name in self.given(*keys) if self[name[2:]] is not False]) > 1:
            raise Invalid(f"give only one of {' and '.join(given)}")

    def fields(self) -> Json:
        """What the flags set, as a merge patch."""
        patch: Json = {}
        for key, flag in self._flags.items():
            if flag.field and (key in self._given or flag.default is not None):
                try:
                    value = flag.convert(self[key]) if flag.convert else self[key]
                except Invalid as error:
                    raise Invalid(f"{flag.name}: {error}") from None
                put(patch, flag.field, None if value == "" else value)
        return patch

    @property
    def chosen_namespace(self) -> str:
        """The namespace that a flag names, if one does."""
        keys = ("namespace", *(flag.key for flag in OLD_NAMESPACES))
        keys += ("stage",) if "stage" in self._flags else ()
        named = {self[key] for key in keys if self[key]}
        if len(named) > 1:
            raise Invalid(
                f"{' and '.join(self.given(*keys))} name different namespaces, but an object and "
                "all that it refers to share one; give only --namespace"
            )
        return str(named.pop()) if named else ""

    @cached_property
    def namespace(self) -> str:
        if self.chosen_namespace:
            return self.chosen_namespace
        if named := os.environ.get("FISSION_DEFAULT_NAMESPACE"):
            return check_name(named, "FISSION_DEFAULT_NAMESPACE")
        return self._installation.namespace if self._installation else "default"

    @property
    def names_server(self) -> bool:
        """Whether the server is another than simply the one in the data folder."""
        return bool(self["server"] or self["kube-context"] or os.getenv("FISSION_URL", "").strip())

    @cached_property
    def _installation(self) -> "Installation | None":
        if not self["kube-context"]:
            return None
        from fissile.cli.cluster import locate

        return locate(self["kube-context"], self["server"])

    @cached_property
    def client(self) -> Client:
        options: dict[str, Any] = {
            "namespace": self.namespace,
            "on_warning": self.warn,
            "on_request": terminal.note if self["verbosity"] > 1 else None,
        }
        if found := self._installation:
            router = found.router and find_router(str(found.router))
            client = Client(found.api, found.token, router=router, **options)
        else:
            client = Client.discover(self["server"], **options)
        client.no_check = "no-check" in self._flags and self["no-check"]
        return client

    def reconnect(self) -> None:
        """Looks for the server anew, as one that was restarted may have other ports."""
        vars(self).pop("client", None)

    def warn(self, text: str) -> None:
        # A component may repeat a cause that admission has given with the object's name.
        if self["verbosity"] and not any(said.endswith(text) for said in self._warned):
            self._warned.add(text)
            terminal.warn(text)

    def note(self, text: str) -> None:
        if self["verbosity"]:
            terminal.note(text)
