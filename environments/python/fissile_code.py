"""The function's folder as a package, for an entry module that has relative imports.

It is a file so that the processes that `multiprocessing` spawns can import it too.
"""

import os as _os
from pathlib import Path as _Path

__path__ = [_os.environ["FISSILE_CODE"]]
__package__ = __name__
if __spec__ is not None:
    __spec__.submodule_search_locations = __path__

if (_init := _Path(__path__[0], "__init__.py")).is_file():
    __file__ = str(_init)
    exec(compile(_init.read_bytes(), __file__, "exec"))
