"""The files that mark a folder as a trained run, and the guard that keeps other verbs from writing there."""

from pathlib import Path

from alveus.runtime.errors import AlveusError

RECORD = "run.json"
CARD = "model.json"


def require_not_a_run(out: Path) -> None:
    """For the other verbs' output, whose files have the same names as a run's."""
    if any(path.exists() for path in (out / RECORD, out / CARD, out / "model" / CARD)):
        raise AlveusError(f"{out} holds a trained run, whose files would be overwritten. Give another --out.")
