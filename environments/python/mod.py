"""A single-file function, for the processes that `multiprocessing` spawns.

The runtime runs the file as the module `mod`, so that is where a child looks for its functions.
"""

import os as _os
from pathlib import Path as _Path

if not _Path(_os.environ.get("FISSILE_CODE", "")).is_file():
    raise ModuleNotFoundError("No module named 'mod'", name="mod")

__file__ = _os.environ["FISSILE_CODE"]
exec(compile(_Path(__file__).read_bytes(), __file__, "exec"))
