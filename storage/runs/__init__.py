"""Runs of workflows: their journals, their inbox and their index."""

from fissile.storage.runs.index import summary_of
from fissile.storage.runs.runs import Runs, Started

__all__ = ["Runs", "Started", "summary_of"]
