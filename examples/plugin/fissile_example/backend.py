"""A back end: the built-in one, with each start and end noted in the file EXAMPLE_JOURNAL."""

import os
from collections.abc import AsyncIterator, Collection
from dataclasses import replace
from pathlib import Path

from fissile.plugins import Backend, Ended, Found, Site, Template, Workload


def with_journal(built_in: Site) -> Site:
    journal = Path(os.environ.get("EXAMPLE_JOURNAL", "instances.log"))
    return replace(built_in, backend=Journalled(built_in.backend, journal))


class Journalled:
    def __init__(self, inner: Backend, journal: Path) -> None:
        self._inner = inner
        self._journal = journal

    async def survey(self) -> dict[str, Found]:
        return await self._inner.survey()

    def check(self, template: Template) -> None:
        self._inner.check(template)

    async def ensure(self, workload: Workload) -> str:
        address = await self._inner.ensure(workload)
        self._note(f"{workload.id} started")
        return address

    async def watch(self) -> AsyncIterator[Ended]:
        async for ended in self._inner.watch():
            self._note(f"{ended.workload} {ended.cause}")
            yield ended

    async def remove(self, workload: str, grace: float) -> None:
        await self._inner.remove(workload, grace)

    def retain(self, templates: Collection[Template]) -> None:
        self._inner.retain(templates)

    async def close(self) -> None:
        await self._inner.close()

    def _note(self, line: str) -> None:
        with self._journal.open("a", encoding="utf-8") as journal:
            print(line, file=journal)
