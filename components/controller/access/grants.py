"""What a request needs, and what a token grants. Nothing here does I/O."""

from dataclasses import dataclass
from typing import Literal, Protocol

from fissile.model.errors import Forbidden
from fissile.model.names import topic_matches

Access = Literal["none", "read", "publish", "tools", "write", "admin"]
# "any" is what every valid token may do.
Action = Literal["any", "read", "publish", "tools", "write", "admin"]
Scope = Literal["namespace", "topic", "installation", "shared"]

_ACTIONS: dict[Access, tuple[Action, ...]] = {
    "none": (),
    "read": ("any", "read"),
    "publish": ("any", "publish"),
    "tools": ("any", "tools"),
    "write": ("any", "read", "publish", "tools", "write"),
    "admin": ("any", "read", "publish", "tools", "write", "admin"),
}


@dataclass(frozen=True)
class Need:
    action: Action
    scope: Scope
    # The namespace or the topic. Empty means all of them.
    name: str = ""

    def __str__(self) -> str:
        if self.action == "admin":
            return "the server's own token"
        if self.scope == "shared":
            return f"{self.action} access"
        if self.scope == "installation":
            return f"{self.action} access to the whole installation"
        place = f"{self.scope} {self.name[:249]!r}" if self.name else f"every {self.scope}"
        return f"{self.action} access to {place}"


@dataclass(frozen=True)
class Grant:
    name: str
    access: Access
    # With neither limit a grant reaches everything, and otherwise only what they name.
    namespace: str = ""
    topics: tuple[str, ...] = ()

    def allows(self, need: Need) -> bool:
        if need.action not in _ACTIONS[self.access]:
            return False
        unlimited = not self.namespace and not self.topics
        match need.scope:
            case "namespace":
                return unlimited or (bool(self.namespace) and self.namespace == need.name)
            case "topic":
                return unlimited or any(topic_matches(it, need.name) for it in self.topics)
            case "installation":
                return unlimited
            case "shared":
                return True

    def require(self, need: Need) -> None:
        if not self.allows(need):
            raise Forbidden(f"this needs {need}, and {self}; see `fissile token create --help`")

    def __str__(self) -> str:
        limits = [f"namespace {self.namespace!r}"] if self.namespace else []
        limits += [f"topics {', '.join(self.topics)}"] if self.topics else []
        within = f" to {' and '.join(limits)} only" if limits else ""
        return f"token {self.name!r} has {self.access} access{within}"


# Whoever calls a public endpoint.
NOBODY = Grant("nobody", "none")


class Authorizer(Protocol):
    """An entry point in `fissile.authorizers` takes the built-in one, and returns another."""

    async def identify(self, token: str) -> Grant | None:
        """Asked on every request, and again while a stream is open. None refuses the token."""
