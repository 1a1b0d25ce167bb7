"""Keeps a node running, for tests that are given its folder in FISSILE_TEST_NODE."""

import signal
import tempfile
from pathlib import Path

from tests.real_node.rig import node

signal.signal(signal.SIGTERM, signal.default_int_handler)
with tempfile.TemporaryDirectory() as folder, node.running(Path(folder)):
    print(f"FISSILE_TEST_NODE={folder}", flush=True)
    signal.pause()
