"""Files that are written whole or not at all."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first. Numbers are harmless.
FORMULA = r"(?![-+]?[\d.]*$)[-+=@]"
PARTIAL = ".partial-"
SCAN_EXTENSIONS = r"(\.(nii|gz|hdr|img|nifti|mg[hz]|mnc|nrrd|nhdr|par|rec|v|dcm|png|jpe?g|tiff?))+$"


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same extensions, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value, indent=2) + "\n")


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON for plain data, dataclasses, paths and numpy values; NaN becomes null."""
    import pydantic_core

    return pydantic_core.to_json(
        value, indent=indent, inf_nan_mode="null", fallback=lambda array: array.tolist()
    ).decode()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a TSV, or a CSV if that is its extension, in which users' text stays text."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell

    safe = table.map(as_text).rename(columns=as_text)
    separator = "," if path.suffix.lower() == ".csv" else "\t"
    write_text(path, safe.to_csv(sep=separator, index=False, float_format="%.6g", lineterminator="\n"))


def output_names(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Each file's name without its extensions, safe in a path, and unique even where case is ignored."""
    names, taken = [], {"report"}
    for path in paths:
        stem = re.sub(SCAN_EXTENSIONS, "", PurePath(path).name, flags=re.IGNORECASE)
        name = stem = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", stem).strip(". ")[:150] or "scan"
        copy = 1
        while name.casefold() in taken:
            copy += 1
            name = f"{stem}_{copy}"
        taken.add(name.casefold())
        names.append(name)
    return names
