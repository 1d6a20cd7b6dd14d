"""`demo`: the main job from start to end, on synthetic scans."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.runtime.files import write_text
from alveus.runtime.progress import say
from alveus.workflows.predict import predict
from alveus.workflows.run_folder import Scored
from alveus.workflows.train import train

SPACING = 2.5  # mm
FOLDS = 4


@dataclass(frozen=True)
class Demo:
    run: Scored
    predictions: pd.DataFrame
    prediction_folder: Path


def demo(out: str | Path, *, controls: int = 20, **options: Any) -> Demo:
    """Raw heads and PET of `controls` and about half as many patients. The options are Compute's fields."""
    out, compute = Path(out), Compute(**options)
    if controls < FOLDS:
        raise AlveusError(f"--controls is {controls}. Give {FOLDS} or more, one for each fold.")
    marker = out / "SYNTHETIC.txt"
    if not marker.exists() and any((out / name).exists() for name in ("cohort", "new", "run", "prediction")):
        raise AlveusError(f"{out} holds other work that the demo would overwrite. Give a new folder.")
    write_text(marker, "Every scan here is synthetic: `alveus demo` made it from the MNI template.\n")

    people = {"CN": controls} | dict.fromkeys(["MCI", "AD"], max(FOLDS, round(0.3 * controls)))
    cohort = write_synthetic_cohort(out / "cohort", people, spacing=SPACING, pet=True, compute=compute)
    run = train(cohort, out / "run", folds=FOLDS, overwrite=True, **options)
    say("Predicting for a synthetic patient whom the model has not seen")
    new = write_synthetic_cohort(
        out / "new", 1, spacing=SPACING, pet=True, classes=["AD"], seed=1, compute=compute
    )
    return Demo(run, predict(run.folder, new, out / "prediction", **options), out / "prediction")
