# /// script
# dependencies = ["numpy"]
# ///
"""Loads a table of embeddings. A call looks up some rows, or with `?all` reads every one."""

import os

import numpy as np
from flask import request

TABLE = np.load(f"{os.environ['FISSILE_FILES_DIR']}/table.npy")


def main():
    rows = TABLE if "all" in request.args else TABLE[[3, 1000, 40_000]]
    return {"largest": int(rows.max()), "pid": os.getpid()}
