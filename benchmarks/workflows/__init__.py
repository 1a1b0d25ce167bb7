"""Workflows. `FISSILE_BENCH_SCALE=0.01` makes these parts small, to try them out."""
