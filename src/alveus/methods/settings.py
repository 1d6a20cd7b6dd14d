"""A method's settings as flat names and values, for `--set` and `alveus methods`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from alveus.methods.method import Method
from alveus.runtime.errors import AlveusError

M = TypeVar("M", bound=Method)


def settings_of(method: Method) -> dict[str, Any]:
    """Each setting under its dotted name, such as `recipe.epochs`."""
    return {name: holder[key] for name, holder, key in _leaves(asdict(method))}


def has_setting(method: Method, key: str) -> bool:
    return any(_is_called(name, key) for name in settings_of(method))


def with_settings(method: M, changes: Mapping[str, Any]) -> M:
    """Apply the changes that this method has a setting for. A short key sets all that end in it."""
    tree = asdict(method)
    for key, value in changes.items():
        for name, holder, leaf in _leaves(tree):
            if _is_called(name, key):
                is_list = isinstance(holder[leaf], tuple) and isinstance(value, str)
                holder[leaf] = value.split(",") if is_list else value
    return from_tree(type(method), tree)


def from_tree(kind: type[M], tree: dict[str, Any]) -> M:
    try:
        return TypeAdapter(kind).validate_python(tree)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(str(part) for part in first["loc"])
        raise AlveusError(
            f"The setting {name} cannot be {first['input']!r}: {first['msg'].lower()}. See `alveus methods`."
        ) from error


def _is_called(name: str, key: str) -> bool:
    return f".{name}".endswith("." + key.replace("-", "_"))


def _leaves(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any], str]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, tree, key
