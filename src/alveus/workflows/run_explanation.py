"""The last step of training a method: its controls are saved, and its mean explanation is drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.template import template
from alveus.evaluation.decisions import probability_columns
from alveus.explain.case import Case, case_of, has_places, picture_grid
from alveus.explain.evidence import PICTURE_SHAPE, Evidence, by_region
from alveus.explain.gradients import NoGradientError
from alveus.explain.mean import mean_evidence, sketch_for, some_patients
from alveus.imaging.resample import resample
from alveus.imaging.volume import Volume
from alveus.methods.classifier import Classifier
from alveus.reports.evidence_pictures import mean_of_pictures, mean_of_volumes
from alveus.reports.run_page import MeanExplanation
from alveus.runtime.progress import say
from alveus.views.scans import Scans
from alveus.workflows.controls import FEWEST_AVERAGED, Controls
from alveus.workflows.cross_validation import Job
from alveus.workflows.saved_model import Model


def explain_run(model: Model, jobs: Sequence[Job], tested: Scans) -> MeanExplanation | None:
    """Call it before the model is saved. `tested` has each row's fold and its out-of-fold probabilities."""
    controls, drawn = Controls.of(model, tested), None
    if any(map(has_places, model.views)):
        drawn = _mean_explanation(model, jobs, tested, controls)
    controls.save(model.folder)
    return drawn


def _mean_explanation(
    model: Model, jobs: Sequence[Job], tested: Scans, controls: Controls
) -> MeanExplanation:
    """The picture, or why there is none. It fills in the controls' `usual_peaks`."""
    costly = not (model.method.quick or model.task.modality == "image")
    explainer, people = sketch_for(model.method.explainer, costly)
    patients = some_patients(tested.rows, model.task.classes[0], people)
    if patients.empty:
        return _absent(f"Everybody is {model.task.classes[0]} at their first visit.")
    try:
        maps = mean_evidence(_held_out(model, jobs, patients, controls), explainer.shares)
    except NoGradientError:
        return _absent(
            "No gradient passes through this model. For one scan, give predict --explainer occlusion."
        )
    except (
        MemoryError,
        RuntimeError,
    ) as error:  # as when torch runs out of memory; the model must survive it
        say(f"{model.card.method} has no mean map: {error!r}")
        return _absent(f"Making it failed with {error!r}. The model and its scores are not affected.")
    if not maps:
        return _absent(f"The run had under {FEWEST_AVERAGED} people, too few to keep their average measures.")
    for evidence in maps:
        controls.usual_peaks[int(evidence.pet)] = evidence.strongest
    if not controls.usual_peaks.any():
        return _absent("No part of any held-out patient's scan moved the score.")
    drawn = _drawn(model, maps, controls, len(patients))
    method = f"{explainer.title}: {explainer.summary}. {controls.baseline.caution}"
    return replace(drawn, caption=f"{drawn.caption} {method}".strip())


def _absent(cause: str) -> MeanExplanation:
    return MeanExplanation("", f"There is no mean map. {cause}")


def _drawn(model: Model, maps: Sequence[Evidence], controls: Controls, people: int) -> MeanExplanation:
    if model.task.modality == "image":
        average = Volume(controls.average[0], picture_grid(controls.average[0].shape).affine)
        under = resample(average, picture_grid(PICTURE_SHAPE)).data[..., 0]
        return mean_of_pictures(under, maps[0].on_picture(under.shape), model.task.classes, people)
    named = {"PET" if evidence.pet else model.task.modality: evidence.in_mni for evidence in maps}
    regions = pd.concat({name: by_region(volume, default_atlas()) for name, volume in named.items()})
    ranked = regions.sort_values(maps[0].ranked_by, ascending=False)
    return mean_of_volumes(
        template().t1, named, controls.usual_peaks.max(), ranked, model.task.classes, people
    )


def _held_out(model: Model, jobs: Sequence[Job], rows: pd.DataFrame, controls: Controls) -> Iterator[Case]:
    """Each person with the one fold model that never saw them."""
    for job in jobs:
        scans = Scans(rows[rows["fold"] == job.split.fold], job.sitting.compute)
        if len(scans):
            networks = [Classifier.load(job.weights, model.method, model.task)]
            chances = scans.rows[probability_columns(model.task.classes)].to_numpy()
            for scan, own in zip(scans, chances, strict=True):
                yield case_of(scan, networks, model.method, model.task, controls.average, own)
