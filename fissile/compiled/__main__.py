"""Compiles a checkout's hot path, unless that is done. It fails if the router will run plain."""

import shutil
import subprocess
import sys
from pathlib import Path

from fissile import compiled

_ROOT = Path(__file__).parents[2]

if compiled.is_wanted() and compiled.why_not():
    for old in (*Path(__file__).parent.glob("build_*"), _ROOT / "build"):
        shutil.rmtree(old, ignore_errors=True)
    print("Compiling the router, which takes about half a minute", file=sys.stderr)
    build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    if subprocess.run(build, cwd=_ROOT).returncode:
        sys.exit("The router runs as plain Python: compiling it failed, as said above")
    compiled.files.cache_clear()
if reason := compiled.why_not():
    sys.exit(f"The router runs as plain Python: {reason}")
