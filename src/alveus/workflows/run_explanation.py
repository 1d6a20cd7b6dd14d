"""The last step of training a method: its controls are saved, and its mean explanation is drawn."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.template import template
from alveus.evaluation.decisions import probability_columns
from alveus.explain.case import Case, case_of, picture_grid
from alveus.explain.evidence import PICTURE_SHAPE, Evidence, by_region
from alveus.explain.gradients import NoGradientError
from alveus.explain.mean import mean_evidence, some_patients
from alveus.imaging.resample import resample
from alveus.imaging.volume import Volume
from alveus.methods.classifier import Classifier
from alveus.reports.evidence_pictures import mean_of_pictures, mean_of_volumes
from alveus.reports.run_page import MeanExplanation
from alveus.views.scans import Scans
from alveus.workflows.controls import Controls
from alveus.workflows.cross_validation import Job
from alveus.workflows.saved_model import Model


def explain_run(model: Model, jobs: Sequence[Job], tested: Scans) -> MeanExplanation | None:
    """Call it before the model is saved. `tested` has each row's fold and its out-of-fold probabilities."""
    controls, is_picture = Controls.of(model, tested), model.task.modality == "image"
    patients = some_patients(tested.rows, model.task.classes[0], not (model.method.quick or is_picture))
    maps: list[Evidence] = []
    if len(patients) and any(view.alignment for view in model.views):
        with suppress(NoGradientError):
            maps = mean_evidence(_held_out(model, jobs, patients, controls))
    for evidence in maps:
        controls.usual_peaks[int(evidence.pet)] = np.abs(evidence.in_mni.data).max()
    controls.save(model.folder)
    if not maps:
        return None
    if is_picture:
        average = Volume(controls.average[0], picture_grid(controls.average[0].shape).affine)
        under = resample(average, picture_grid(PICTURE_SHAPE)).data[..., 0]
        return mean_of_pictures(under, maps[0].on_picture(under.shape), model.task.classes, len(patients))
    named = {"PET" if evidence.pet else model.task.modality: evidence.in_mni for evidence in maps}
    regions = {name: by_region(volume, default_atlas()) for name, volume in named.items()}
    return mean_of_volumes(template().t1, named, regions, model.task.classes, len(patients))


def _held_out(model: Model, jobs: Sequence[Job], rows: pd.DataFrame, controls: Controls) -> Iterator[Case]:
    """Each person with the one fold model that never saw them."""
    for job in jobs:
        scans = Scans(rows[rows["fold"] == job.split.fold], job.sitting.compute)
        if len(scans):
            networks = [Classifier.load(job.weights, model.method, model.task)]
            chances = scans.rows[probability_columns(model.task.classes)].to_numpy()
            for scan, own in zip(scans, chances, strict=True):
                yield case_of(scan, networks, model.method, model.task, controls.average, own)
