"""Importing this readies the process that the command's training workers are copied from."""

import gc
from importlib import import_module

from alveus.runtime.memory import collect_seldom

collect_seldom()
for name in ("alveus.cli.main", "alveus.workflows.cross_validation", "joblib", "numba", "scipy.optimize"):
    import_module(name)
gc.freeze()  # a collection writes to each object, and so would make each worker its own copy of them all
