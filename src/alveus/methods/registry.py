"""Methods by name."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import pandas as pd

from alveus.methods.experiments import Paper
from alveus.methods.method import Method, Task, Variant
from alveus.methods.settings import has_setting, settings_of, with_settings
from alveus.runtime.errors import AlveusError

FILES = (  # in this package; each has a dict METHODS from names to variants
    "linear",
    "repbotnet",
    "vecnn",
    "resizer_swin",
    "irbwsa_vit",
    "dual_3dm3",
    "comparators",
    "features",
    "ensemble",
)
RECIPES = ("default", "paper")


def variants() -> Iterator[tuple[str, Variant]]:
    for file in FILES:
        yield from import_module(f"alveus.methods.{file}").METHODS.items()


def find_method(name: str, recipe: str = "default") -> Method:
    if recipe not in RECIPES:
        raise AlveusError(f"--recipe is {recipe!r}. Give {' or '.join(RECIPES)}.")
    if is_custom(name):
        from alveus.methods.custom import custom_method

        return custom_method(name)
    for known, variant in variants():
        if known == name:
            return variant.paper if recipe == "paper" and variant.paper else variant.default
    close = get_close_matches(name, list(dict(variants())), 1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise AlveusError(f"There is no method called {name!r}. {hint}`alveus methods` lists them.")


def find_paper(name: str) -> Paper:
    """The paper whose file has this method."""
    modules = [import_module(f"alveus.methods.{file}") for file in FILES]
    papers = [module for module in modules if hasattr(module, "PAPER")]
    for module in papers:
        if name in module.METHODS:
            return module.PAPER
    known = ", ".join(next(iter(module.METHODS)) for module in papers)
    raise AlveusError(f"There is no paper on a method called {name!r}. Give one of {known}.")


def is_custom(name: str) -> bool:
    """Whether the name is `package.module:name`, a user's own network."""
    return ":" in name


def choose_methods(
    asked: Sequence[str],
    baselines: Sequence[str],
    recipe: str,
    changes: Mapping[str, Any],
    epochs: int | None,
) -> dict[str, Method]:
    """The methods asked for, with the changed settings, and then the baselines as they are.

    `method:key` changes a setting of one method alone.
    """
    chosen = {name: find_method(name, recipe) for name in asked}
    if epochs:
        chosen = {name: with_settings(method, {"epochs": epochs}) for name, method in chosen.items()}
    for target, value in changes.items():
        only, _, key = target.rpartition(":")
        names = [name for name in chosen if only in ("", name) and has_setting(chosen[name], key)]
        if not names:
            raise AlveusError(f"{target} is no setting of {', '.join(chosen)}. `alveus methods` lists them.")
        chosen |= {name: with_settings(chosen[name], {key: value}) for name in names}
    return chosen | {name: find_method(name) for name in baselines if name not in chosen}


def check_methods(methods: Mapping[str, Method], task: Task) -> list[str]:
    """Refuse, before any work, a method that cannot take the cohort. Gives the methods' notes."""
    for name, method in methods.items():
        if task.modality not in method.takes:
            has = "2D images" if task.modality == "image" else f"{task.modality} scans"
            raise AlveusError(
                f"{name} takes {', '.join(method.takes)}, but this cohort has {has}. "
                "`alveus methods` shows which methods take them."
            )
    return [f"{name}: {note}" for name, method in methods.items() for note in method.check(task)]


def describe_methods(only: str | None = None) -> pd.DataFrame:
    """A row per method: what it is, what it takes, and its settings under each recipe."""
    if only:
        find_method(only)  # which refuses an unknown name
    return pd.DataFrame(
        {
            "method": name,
            "summary": variant.summary,
            "takes": variant.default.takes,
            "settings": settings_of(variant.default),
            "paper_settings": settings_of(variant.paper) if variant.paper else {},
        }
        for name, variant in variants()
        if only in (None, name)
    )
