"""Admission and planning on a catalog in memory, with the function `hello` in it."""

from datetime import UTC, datetime

from fissile.components.controller.admission.changes import Write
from fissile.components.controller.admission.drafting import admit
from fissile.components.controller.catalog import Catalog
from fissile.components.controller.planning.revisions import revision_of
from fissile.model.resources.function import Function
from fissile.model.resources.kinds import BY_KIND
from tests.controller.harness import (
    environment,
    function,
    package,
    secret,
)


class World:
    def __init__(self):
        self.catalog = Catalog()
        self.apply(environment(), package(), secret(password="a"), function(secrets=["db"]))

    def apply(self, *documents):
        writes = [Write(BY_KIND[it["kind"]], "default", it) for it in documents]
        verdict, _ = admit(self.catalog, writes, [], datetime.now(UTC))
        for change in verdict.steps:
            self.catalog.set(change.subject.key, change.new)
        return verdict

    @property
    def revision(self):
        return revision_of(self.catalog.get(Function, "default", "hello"), self.catalog)
