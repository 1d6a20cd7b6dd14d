"""Results as words for the terminal. A function that reports on scans returns the exit status."""

from __future__ import annotations

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from alveus.workflows.run_folder import Scored

MOST_ROWS = 20


def scored(result: Scored) -> int:
    scores = result.scores.astype(float).reset_index()
    intervals = [f"{row.auc:.3f} ({row.auc_low:.3f}-{row.auc_high:.3f})" for row in scores.itertuples()]
    shown = scores.assign(auc=intervals, people=scores["people"].astype(int))
    table(shown.drop(columns=["auc_low", "auc_high"]).rename(columns={"auc": "AUC (95% interval)"}))
    return finished(result.failed, result.report)


def predicted(predictions: pd.DataFrame, out: Path) -> int:
    table(predictions.drop(columns=["subject", "message"]).head(MOST_ROWS))
    if len(predictions) > MOST_ROWS:
        print(f"... and {len(predictions) - MOST_ROWS} more")
    reasons = predictions.rename(columns={"message": "reason"})
    _list("Warning", reasons[reasons["status"] == "warning"])
    return finished(reasons[reasons["status"] == "failed"], out)


def finished(failed: pd.DataFrame, results: Path) -> int:
    _list("Failed", failed)
    print(f"See {results}")
    return 1 if len(failed) else 0


def table(rows: pd.DataFrame) -> None:
    print(rows.to_string(index=False, float_format="{:.3f}".format, na_rep=""))


def methods(described: pd.DataFrame, full: bool) -> None:
    def listed(title: str, settings: dict[str, Any]) -> str:
        entries = " ".join(f"{name}={_as_typed(value)}" for name, value in settings.items())
        return textwrap.fill(f"{title}: {entries}", 110, initial_indent="  ", subsequent_indent="    ")

    previous: dict[str, Any] = {}
    for row in described.itertuples():
        print(f"{row.method}: {row.summary}\n  takes: {', '.join(row.takes)}")
        if row.settings.keys() == previous.keys() and row.settings != previous:  # a variant of the last shown
            print(listed("as above, but", {k: v for k, v in row.settings.items() if v != previous[k]}))
        else:
            previous = row.settings
            print(listed("settings", row.settings))
        if full and row.paper_settings:
            print(listed("--recipe paper", row.paper_settings))


def cache(root: Path, contents: dict[str, tuple[int, int]]) -> None:
    print(f"{root}: {sum(size for _, size in contents.values()) / 1e6:,.0f} MB")
    for kind, (count, size) in contents.items():
        print(f"  {kind}: {count:,} entries, {size / 1e6:,.0f} MB")


def _as_typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _list(title: str, rows: pd.DataFrame) -> None:
    for row in rows.head(MOST_ROWS).itertuples():
        print(f"{title}: {row.path}: {row.reason}", file=sys.stderr)
    if len(rows) > MOST_ROWS:
        print(f"{title}: {len(rows) - MOST_ROWS} more, listed with the results", file=sys.stderr)
