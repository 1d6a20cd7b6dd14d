"""From raw brain scans to an Alzheimer's classifier whose score can be believed.

The command's verbs are functions here, with the same arguments: `alveus.train(cohort, out=..., folds=5)`.
"""

from importlib import import_module
from typing import Any

# Each is imported when first used, so that `alveus --help` and `alveus.networks` stay light.
VERBS = ("check", "colouriser", "demo", "evaluate", "export", "predict", "prepare", "reproduce", "train")
__all__ = [*VERBS, "AlveusError", "methods"]


def __getattr__(name: str) -> Any:
    if name in VERBS:
        return getattr(import_module(f"alveus.workflows.{name}"), name)
    if name == "methods":
        return import_module("alveus.methods")
    if name == "AlveusError":
        return import_module("alveus.runtime.errors").AlveusError
    raise AttributeError(f"module 'alveus' has no attribute {name!r}")
