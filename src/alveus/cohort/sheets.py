"""A table's cells as text, however it was saved."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

from alveus.cohort.cells import as_typed, is_missing
from alveus.cohort.headings import KNOWN_HEADINGS, plain
from alveus.runtime.errors import AlveusError
from alveus.runtime.files import FORMULA

MAX_BYTES = 50 * 2**20  # of text; a workbook may unpack to four times as much
MAX_ROWS = 250_000
MAX_CELLS = 5_000_000
HEADER_WITHIN = 30  # lines
TOP_BYTES = 2**17  # also the longest cell that csv reads
DELIMITERS = "\t,;| "
WORKBOOKS = (".xlsx", ".xlsm")
OLD_WORKBOOKS = (".xls", ".ods", ".numbers", ".xlsb")
TABLE_EXTENSIONS = (".tsv", ".csv", ".txt", ".tab", *WORKBOOKS, *OLD_WORKBOOKS)
GUARDED_FORMULA = re.compile(f"'{FORMULA}")

Line = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    lines: list[Line]  # none empty, and each as wide as the header
    remark: str = ""  # for the user

    def column(self, index: int) -> list[str]:
        return [as_typed(_tidy(cells[index])) for _, cells in self.lines]

    def file_names(self, index: int) -> list[str]:
        """A column letter for letter."""
        return ["" if is_missing(cells[index]) else _tidy(cells[index]) for _, cells in self.lines]

    def place(self, row: int) -> str:
        return f"{self.path.name}, line {self.lines[row][0]}"


def read_sheet(path: Path, expected: Iterable[str] = (), header_only: bool = False) -> Sheet:
    """The table under the line that has most known or `expected` headings."""
    known = KNOWN_HEADINGS | {plain(name) for name in expected}
    try:
        if not path.is_file():
            raise AlveusError(f"{path} does not exist, or is not a file. Give a CSV, TSV or xlsx table.")
        if path.suffix.lower() in OLD_WORKBOOKS:
            raise AlveusError(f"{path.name} is in a format that is not read. Save it as xlsx or CSV.")
        if path.stat().st_size == 0:
            return _under_header(path, [], 1, header_only)
        _require_within(path, path.stat().st_size, MAX_BYTES, "bytes")
        if path.suffix.lower() in WORKBOOKS:
            return _read_workbook(path, known, header_only)
        return _read_text(path, known, header_only)
    except OSError as error:
        raise AlveusError(
            f"{path} cannot be read: {error.strerror}. Close it, or check its permissions."
        ) from None


def _read_text(path: Path, known: set[str], header_only: bool) -> Sheet:
    from bs4.dammit import UnicodeDammit

    with path.open("rb") as stream:
        content = stream.read(TOP_BYTES if header_only else None)
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup
    if text and "\0" in text:
        raise AlveusError(f"{path.name} is not a text table. Give a CSV, TSV or xlsx file.")
    text = re.sub(r"\r\r?\n?", "\n", text or "")
    text = text.rstrip("\x1a\n" + DELIMITERS)  # Excel may add a million empty rows
    top = text[:TOP_BYTES].split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    candidates = {
        delimiter: _find_header(enumerate(csv.reader(top, **_dialect(delimiter)), 1), known)
        for delimiter in DELIMITERS
        if delimiter == DELIMITERS[0] or any(delimiter in line for line in top)
    }
    if len(candidates) > 1 and max(candidates[mark][0][0] for mark in candidates if mark != " "):
        candidates.pop(" ", None)  # or the words of a title might pass for headings
    delimiter = max(candidates, key=lambda mark: candidates[mark][0])
    _require_within(path, text.count(delimiter), MAX_CELLS, "cells")
    return _under_header(path, _text_lines(path, text, delimiter), candidates[delimiter][1], header_only)


def _dialect(delimiter: str) -> dict[str, Any]:
    return {"delimiter": delimiter, "skipinitialspace": True}


def _text_lines(path: Path, text: str, delimiter: str) -> Iterator[Line]:
    if delimiter != " " and '" ' in text:
        text = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
    reader, start = csv.reader(io.StringIO(text), strict=True, **_dialect(delimiter)), 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error:
        raise AlveusError(
            f"{path.name}, line {start}, has a quotation mark that is not closed at the end of its cell, "
            "or a cell of over 128 kB. Mend that line."
        ) from None


def _read_workbook(path: Path, known: set[str], header_only: bool) -> Sheet:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _require_within(path, sum(part.file_size for part in archive.infolist()), 4 * MAX_BYTES, "bytes")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which are not read
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            pages = [page for page in book.worksheets if page.sheet_state == "visible"]
            found = {page: _find_header(islice(_page_lines(page), HEADER_WITHIN), known) for page in pages}
            best = max(pages, key=lambda page: found[page][0][0])
            sheet = _under_header(path, _page_lines(best), found[best][1], header_only)
    except (AlveusError, PermissionError):
        raise
    except Exception:  # openpyxl passes on whatever its parsers raise
        raise AlveusError(f"{path.name} is damaged, locked or no workbook. Save it as xlsx or CSV.") from None
    others = [page.title for page in pages if page is not best and found[page][0][0]]
    remark = f"Of {path.name}, sheet {best.title} was read, and not {', '.join(others)}." if others else ""
    return Sheet(path, sheet.header, sheet.lines, remark)


def _page_lines(page: Any) -> Iterator[Line]:
    page.reset_dimensions()  # some writers state them wrongly
    for number, values in enumerate(page.iter_rows(values_only=True), 1):
        yield number, [_as_text(value) for value in values]


def _as_text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()[:10]
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _find_header(lines: Iterable[Line], known: set[str]) -> tuple[tuple[int, int], int]:
    """The best line's merit (known headings, then filled cells) and its number."""
    merits = [
        ((len(known.intersection(map(plain, cells))), sum(map(bool, cells))), number)
        for number, cells in lines
    ]
    return max(merits, key=lambda merit: merit[0], default=((0, 0), 1))


def _under_header(path: Path, lines: Iterable[Line], header_number: int, header_only: bool) -> Sheet:
    header: list[str] = []
    kept: list[Line] = []
    seen = 0
    for number, raw in lines:
        _require_within(path, seen := seen + max(len(raw), len(header) * any(raw)), MAX_CELLS, "cells")
        if number < header_number or not any(cells := list(map(str.strip, raw))):
            continue
        if not header:
            header = list(map(_tidy, cells))
            if header_only:
                break
        elif any(cells[len(header) :]):
            raise AlveusError(
                f"{path.name}, line {number}, has {len(cells)} cells, but the header has {len(header)}. "
                "Put quotation marks round a cell that holds the separator, and give every column a heading."
            )
        elif [_tidy(cells[0]), *cells[1:]] != header:  # tables that were pasted together repeat it
            kept.append((number, cells[: len(header)] + [""] * (len(header) - len(cells))))
            _require_within(path, len(kept), MAX_ROWS, "rows")
    if not header:
        raise AlveusError(f"{path.name} is empty. Give a table with a header and a row per scan or person.")
    return Sheet(path, header, kept)


def _tidy(cell: str) -> str:
    """Without invisible marks, or the apostrophe that keeps a spreadsheet from running it."""
    cell = cell.strip("\ufeff\u200b")
    return cell[1:] if cell.startswith("'") and GUARDED_FORMULA.match(cell) else cell


def _require_within(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise AlveusError(
            f"{path.name} has more than the limit of {limit:,} {unit}. Keep only what you need of it."
        )
