"""For each scan that `predict` has read: its explanation, saved in the scan's own space, and its page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.template import mni_grid
from alveus.evaluation.decisions import each_visit, probability_columns
from alveus.explain.case import Case, case_of, has_places
from alveus.explain.evidence import SPACING_MM, Evidence, by_region
from alveus.explain.explainers import find_explainer
from alveus.explain.gradients import cam_layers, grad_cam
from alveus.imaging.write import write_volume
from alveus.reports.evidence_pictures import tinted
from alveus.reports.scan_measures import Visit
from alveus.reports.scan_page import Explained, ScanPage, Shown, write_scan_page
from alveus.reports.scan_picture import legend, scan_picture
from alveus.runtime.errors import AlveusError, ScanError
from alveus.runtime.files import whole
from alveus.runtime.jobs import run_jobs
from alveus.views.scans import Scan, Scans
from alveus.workflows.controls import FEWEST_AVERAGED, Controls, measures_of
from alveus.workflows.rows import is_synthetic
from alveus.workflows.saved_model import Model

PER_QUICK_REPORT, PER_NETWORK_REPORT = 0.5, 5.0  # rough seconds
ANATOMY_MM, OVERLAY_MM = 1.5, 3.0  # in the page's viewer


@dataclass(frozen=True, eq=False)
class Request:
    model: Model
    explainer: str
    scan: Scan
    row: Mapping[Any, Any]
    visits: Sequence[Visit]
    out: Path
    synthetic: bool

    def file(self, pet: bool) -> Path:
        extension = "png" if self.scan.is_picture else "nii.gz"
        return self.out / f"{self.row['name']}_explanation{'_pet' if pet else ''}.{extension}"

    def files(self) -> list[Path]:
        return [self.file(pet) for pet in (False, True)]


def choose_explainer(model: Model, name: str | None) -> str:
    """The one that was asked for, refused at once if it cannot explain this model; or else the method's."""
    if name is None:
        return model.method.explainer
    if find_explainer(name).shares is grad_cam:
        cam_layers(model.classifiers[0], len(model.views))
    if not any(map(has_places, model.views)):
        raise AlveusError(
            f"{model.card.method} does not look at the scan, so it has no map. Leave out --explainer."
        )
    return name


def write_reports(model: Model, scans: Scans, explainer: str, out: Path) -> pd.Series:
    """The rows have their `name`, decision and `message`. Gives the cause for each whose report failed."""
    rows = scans.rows.assign(pooled=scans.rows.groupby("visit")["visit"].transform("size"))
    synthetic, courses = model.card.synthetic or is_synthetic(rows), _courses(model, scans)
    requests = []
    for scan, row in zip(scans, rows.to_dict("records"), strict=True):
        visits = courses.get(row["subject"], {}) | {row["visit"]: _visit(model, scan, row, is_this=True)}
        requests.append(Request(model, explainer, scan, row, list(visits.values()), out, synthetic))
    _spare_inputs(requests, rows)
    seconds = len(rows) * (PER_QUICK_REPORT if model.method.quick else PER_NETWORK_REPORT)
    on_gpu = scans.compute.torch_device().type != "cpu"  # which this process holds
    results = run_jobs(write_report, requests, "Explaining", scans.compute, 0 if on_gpu else seconds)
    causes = [f"No report was made. {result}" if isinstance(result, ScanError) else "" for result in results]
    return pd.Series(causes, rows.index, str)


def write_report(request: Request) -> None:
    model, scan = request.model, request.scan.unloaded()
    controls = Controls.load(model.folder)
    for earlier in request.files():  # a map from an earlier command must not pass for this one's
        earlier.unlink(missing_ok=True)
    chances = next(visit.probabilities for visit in request.visits if visit.is_this)
    maps: list[Explained | None] = [None, None]  # of the scan, and of its PET
    cautions: list[str] = []
    if chances:
        case = case_of(scan, model.classifiers, model.method, model.task, controls.average, np.array(chances))
        for evidence in find_explainer(request.explainer).explain(case) if case.by_modality() else ():
            part = scan.pet if evidence.pet and scan.pet else scan
            maps[evidence.pet] = _saved(request, evidence, part, controls)
        cautions = list(_cautions(case, maps, controls))
    page = ScanPage(
        name=request.row["name"],
        row=request.row,
        visits=request.visits,
        scans=[_shown(part, own) for part, own in zip((scan, scan.pet), maps, strict=True) if part],
        method=model.card.method,
        classes=model.task.classes,
        score=model.card.score,
        norms=controls.norms,
        cautions=cautions,
        reference=model.card.reference,
        synthetic=request.synthetic,
    )
    write_scan_page(request.out / f"{page.name}.html", page)


def _cautions(case: Case, maps: Sequence[Explained | None], controls: Controls) -> Iterator[str]:
    if not any(maps):
        if any(map(has_places, case.views)):
            yield f"There is no map: the run had under {FEWEST_AVERAGED} people, too few to compare with."
        return
    if controls.baseline.caution:
        yield controls.baseline.caution
    if len(case.by_modality()) > sum(map(bool, maps)):
        yield (
            "This explainer reads features in which the scan and its PET are already mixed. Its one map "
            "holds the evidence of both. For a map of each, leave out --explainer."
        )


def _spare_inputs(requests: Sequence[Request], rows: pd.DataFrame) -> None:
    inputs = {Path(file).resolve() for file in {*rows["file"], *rows["pet_file"]} if file}
    for file in (file for request in requests for file in request.files()):
        if file.resolve() in inputs:
            raise AlveusError(f"{file} is an input, and an explanation would replace it. Give another --out.")


def _saved(request: Request, evidence: Evidence, scan: Scan, controls: Controls) -> Explained:
    """Colours are scaled to no less than a typical patient's peak, so that weak evidence looks weak."""
    explainer, file = find_explainer(request.explainer), request.file(evidence.pet)
    scale = float(max(evidence.strongest, controls.usual_peaks[int(evidence.pet)])) or 1.0
    if scan.is_picture:
        values, regions = evidence.on_picture(scan.picture.shape), None
        with whole(file) as partial:
            Image.fromarray(tinted(scan.picture, values, scale)).save(partial)
    else:
        prepared = scan.prepared
        write_volume(file, evidence.on_scan(prepared, prepared.native_grid.coarsened(SPACING_MM)))
        values = evidence.on_scan(prepared, mni_grid(OVERLAY_MM).moved(prepared.from_mni)).data
        regions = by_region(evidence.in_mni, default_atlas())
    return Explained(
        explainer.title, explainer.summary, file.name, values, scale, regions, evidence.ranked_by
    )


def _shown(scan: Scan, found: Explained | None) -> Shown:
    if scan.is_picture:
        return Shown("image", scan.picture, found)
    prepared = scan.prepared
    anatomy = prepared.in_mni("head", mni_grid(ANATOMY_MM))
    overlay = scan_picture(prepared)
    return Shown(scan.source.modality, anatomy, found, prepared.quality, overlay, legend(prepared))


def _courses(model: Model, scans: Scans) -> dict[str, dict[int, Visit]]:
    """The visits of each person who has several, earliest first."""
    rows = each_visit(scans.rows)
    returning = Scans(rows[(rows["subject"] != "") & rows.duplicated("subject", keep=False)], scans.compute)
    courses: dict[str, dict[int, Visit]] = {}
    for scan, row in zip(returning, returning.rows.to_dict("records"), strict=True):
        courses.setdefault(row["subject"], {})[row["visit"]] = _visit(model, scan, row)
    return courses


def _visit(model: Model, scan: Scan, row: Mapping[Any, Any], is_this: bool = False) -> Visit:
    chances = [row[column] for column in probability_columns(model.task.classes)] if row["predicted"] else []
    return Visit(row["session"], row["years"], row["age"], chances, measures_of(scan), is_this)
