"""Fissile runs functions when events arrive."""

import sys

from fissile.compiled import CompiledModules
from fissile.moved import MovedModules

__version__ = "0.1.0"

sys.meta_path.insert(0, CompiledModules())
sys.meta_path.append(MovedModules())
