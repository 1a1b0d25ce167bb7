"""Environment: the runtime that functions run in, and the builder that prepares their code."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fissile.model.errors import Invalid
from fissile.model.resources.base import FissionResource, Status
from fissile.model.resources.fields import Count, shaped_like
from fissile.model.resources.languages import Language, language_of_image, python_of_image
from fissile.model.resources.model import Model
from fissile.model.resources.pods import Container, PodSpec, Resources
from fissile.model.resources.problems import InvalidField

_POOL_SIZE_BEFORE_VERSION_3 = 3

Image = Annotated[str, shaped_like(r"[!-~]{1,512}", "the name of an image", optional=True)]
Word = Annotated[str, shaped_like(r"[^\x00]+", "a word of a command")]


class Runtime(Model):
    image: Image = ""
    language: Language | None = None
    # A program that speaks the runtime contract, with its arguments.
    command: tuple[Word, ...] = ()
    container: Container = None
    pod_spec: PodSpec = Field(default=None, alias="podspec")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.image and self.language is None and not self.command:
            raise InvalidField("image", "is required, unless a language or a command is given")
        return self


class Builder(Model):
    image: Image = ""
    command: str = ""
    container: Container = None
    pod_spec: PodSpec = Field(default=None, alias="podspec")


def _fields_set(container: object) -> set[str]:
    """Fission's CLI writes each container with a name and empty values."""
    fields = container if isinstance(container, dict) else {}
    return {name for name, value in fields.items() if value not in (None, "", [], {})} - {"name"}


class EnvironmentSpec(Model):
    version: Annotated[int, Field(strict=True, ge=1, le=3)] = 3
    runtime: Runtime
    builder: Builder = Field(default_factory=Builder)
    pool_size: Count = Field(default=0, alias="poolsize")
    resources: Resources = None
    termination_grace_period: Count = 90
    keep_archive: bool = Field(default=False, alias="keeparchive")
    allowed_functions_per_container: Literal["single", "infinite"] = "single"
    allow_access_to_external_network: bool = False
    image_pull_secret: str = Field(default="", alias="imagepullsecret")

    @property
    def language(self) -> Language | None:
        return self.runtime.language or language_of_image(self.runtime.image)

    @property
    def is_python(self) -> bool:
        return self.language in ("python", "python-fastapi")

    @property
    def python(self) -> str:
        """The version that the image's name asks for, such as `3.12`, if it asks for one."""
        return python_of_image(self.runtime.image) if self.is_python else ""

    @property
    def effective_pool_size(self) -> int:
        return self.pool_size if self.version >= 3 else _POOL_SIZE_BEFORE_VERSION_3

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.runtime.pod_spec and not self.runtime.image:
            raise InvalidField("runtime.image", "is required with a podspec")
        return self


class Environment(FissionResource):
    plural = "environments"
    noun = "environment"

    kind: Literal["Environment"] = "Environment"
    spec: EnvironmentSpec
    status: Status = Field(default_factory=Status)

    @model_validator(mode="after")
    def _check_runtime_container_name(self) -> Self:
        runtime = self.spec.runtime
        for index, container in enumerate((runtime.pod_spec or {}).get("containers") or ()):
            is_runtime = container.get("image") == runtime.image and not container.get("command")
            if is_runtime and container.get("name") != self.name:
                raise InvalidField(
                    f"spec.runtime.podspec.containers.{index}.name",
                    f"must be {self.name!r}, as this container runs the environment's image",
                )
        return self

    def advice(self) -> Iterator[str]:
        spec = self.spec
        if spec.pool_size not in (0, spec.effective_pool_size):
            yield (
                f"spec.poolsize needs version 3; version {spec.version} always keeps "
                f"{spec.effective_pool_size} instances warm"
            )
        for name, part in (("runtime", spec.runtime), ("builder", spec.builder)):
            containers = (part.pod_spec or {}).get("containers")
            if isinstance(containers, list) and any(
                _fields_set(part.container) & _fields_set(it) for it in containers
            ):
                yield f"spec.{name} has both container and podspec; where they differ, podspec wins"

    def check_update(self, previous: Self) -> None:
        if self.spec.version != previous.spec.version:
            raise Invalid(
                f"spec.version of environment {self.name!r} cannot change from "
                f"{previous.spec.version}; delete the environment and create it again"
            )
