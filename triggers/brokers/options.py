"""A broker's settings: the trigger's metadata, and over it the keys of its secret."""

import re
from collections.abc import Mapping
from typing import TypeVar

from fissile.model.errors import Invalid
from fissile.model.resources.broker_settings import plain_name

T = TypeVar("T")

_SWITCH = {"true": True, "enable": True, "false": False, "disable": False}
_CONFIDENTIAL = re.compile(r"password|secret|token|key|connection", re.IGNORECASE)
# These often sit in a secret, and their values are words that messages need.
_PUBLIC = {"sasl", "tls", "enabletls", "unsafessl", "identity", "databaseindex", "port"}
# A message names the broker's address. A login inside one is hidden all the same.
_ADDRESSES = {"address", "bootstrapservers", "brokers", "host", "namespace", "natsserver", "url"}
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
_CREDENTIAL_PART = re.compile(r"(?:key|signature|sig)=([^;&\s]+)", re.IGNORECASE)


class Options:
    """Names match in any case, with or without `_` and `-`."""

    def __init__(self, metadata: Mapping[str, str], secret: Mapping[str, bytes]) -> None:
        given = {plain_name(name): value for name, value in metadata.items()}
        kept = {
            plain_name(name): value.decode("utf-8-sig", "replace") for name, value in secret.items()
        }
        # KEDA's `xFromEnv` names a variable, and Fission makes those from the secret's keys.
        named = {
            name.removesuffix("fromenv"): kept.get(plain_name(value), "")
            for name, value in given.items()
            if name.endswith("fromenv")
        }
        self._values = given | named | kept
        hidden = {value for name, value in kept.items() if name not in _PUBLIC}
        hidden -= {it for name, it in self._values.items() if name in _ADDRESSES and "@" not in it}
        hidden |= {value for name, value in given.items() if _CONFIDENTIAL.search(name)}
        for value in self._values.values():
            hidden.update(_CREDENTIAL_PART.findall(value), _URL_CREDENTIALS.findall(value))
        self._hidden = sorted(filter(None, map(str.strip, hidden)), key=len, reverse=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and self._values == other._values

    def get(self, *names: str) -> str:
        """The first of these that is set, without the line break that ends a file."""
        values = (self._values.get(plain_name(name), "").rstrip("\r\n") for name in names)
        return next(filter(None, values), "")

    def require(self, *names: str) -> str:
        if value := self.get(*names):
            return value
        raise Invalid(f"{names[0]} is not set; give it with --metadata, or in the --secret")

    def choice(self, name: str, choices: Mapping[str, T], default: T) -> T:
        value = self.get(name).strip().lower()
        if value and value not in choices:
            raise Invalid(f"{name} must be one of {', '.join(choices)}")
        return choices.get(value, default)

    def switch(self, name: str, default: bool = False) -> bool:
        return self.choice(name, _SWITCH, default)

    def scrub(self, text: str) -> str:
        """For whatever a client library says, before anyone reads it."""
        for value in self._hidden:
            # A short value would otherwise blank out parts of ordinary words.
            pattern = re.escape(value) if len(value) > 5 else rf"(?<!\w){re.escape(value)}(?!\w)"
            text = re.sub(pattern, "***", text)
        return _URL_CREDENTIALS.sub("***", text)
