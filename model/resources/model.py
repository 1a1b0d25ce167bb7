"""The base of every part of a resource, and how it is written out."""

from functools import cache
from typing import Any, ClassVar

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from fissile.model.record import LazyModel


class Model(LazyModel):
    """Attributes are snake_case. On the wire they are camelCase, unless an alias differs."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        populate_by_name=True,
        serialize_by_alias=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )

    # For most sections `{}` is a placeholder. For these it turns a feature on.
    empty_means_on: ClassVar[bool] = False
    # Left out of the JSON while it holds only defaults.
    omitted_at_default: ClassVar[bool] = False
    # Keys that Kubernetes adds by itself, which deserve no warning. In lower case.
    ignored_keys: ClassVar[frozenset[str]] = frozenset()
    # Keys for which "", [] and {} are values like any other.
    kept_empty: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def expand(cls, written: Any) -> Any:
        """Turn a short form that users may write into the full one."""
        return written

    def to_json(self) -> dict[str, Any]:
        """This object in wire spelling, without its unset fields."""
        return self._without_unset(self.model_dump(mode="json", by_alias=True))

    def _without_unset(self, dumped: dict[str, Any]) -> dict[str, Any]:
        kept = {}
        for name, key in _keys_of(type(self)):
            written = dumped[key]
            if written is None:
                continue
            # Most fields are plain, and to ask whether a value is a model is slow.
            if isinstance(written, dict | list):
                value = getattr(self, name)
                if isinstance(value, Model):
                    if value.omitted_at_default and value == _default_of(type(value)):
                        continue
                    written = value._without_unset(dumped[key])
                    if value.empty_means_on:
                        kept[key] = written
                elif isinstance(value, tuple) and value and isinstance(value[0], Model):
                    written = [it._without_unset(w) for it, w in zip(value, written, strict=True)]
                elif isinstance(value, dict) and isinstance(
                    next(iter(value.values()), None), Model
                ):
                    written = {at: item._without_unset(written[at]) for at, item in value.items()}
            if written not in ("", [], {}) or key in self.kept_empty:
                kept[key] = written
        return kept


@cache
def _keys_of(model: type[Model]) -> list[tuple[str, str]]:
    return [(name, field.alias or name) for name, field in model.model_fields.items()]


@cache
def _default_of(model: type[Model]) -> Model:
    return model()


class InOwnNamespace(Model):
    """Points into its owner's namespace. `Resource.parse` fills that in and refuses another."""

    namespace: str = ""
