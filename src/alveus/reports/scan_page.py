"""The page for one scan: the model's answer, its reasons, and the scan's measures beside the controls'."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alveus.evaluation.norms import FEWEST_CONTROLS, Norms
from alveus.imaging.volume import Volume
from alveus.reports.evidence_pictures import FAINTEST, OPACITY, region_title, tinted
from alveus.reports.overlays import BLUE, HIPPOCAMPUS_MM, RED
from alveus.reports.page import picture, write_page
from alveus.reports.scan_measures import Visit, describe_groups

REGIONS = 10  # listed for each map
SLIGHTEST = 0.01  # of the heaviest region; a lighter one holds no more than the smoothing spilt into it
MODALITIES = {"T1": "T1 MRI", "FDG": "FDG-PET", "GM": "Gray-matter map", "image": "2D image"}


@dataclass(frozen=True, eq=False)
class Explained:
    """One explainer's map of one modality."""

    title: str
    summary: str
    file: str
    evidence: np.ndarray  # log-odds per ml over the anatomy's box, at any spacing; or per pixel of a 2D image
    scale: float  # the value that gets full colour
    regions: pd.DataFrame | None = None  # from explain.evidence.by_region
    ranked_by: str = "per_ml"  # or "log_odds"


@dataclass(frozen=True, eq=False)
class Shown:
    """The scan, or its paired PET."""

    modality: str
    anatomy: Volume | np.ndarray  # upright and in RAS order in MNI space; or a 2D image in [0, 1]
    map: Explained | None = None
    quality: float = np.nan
    overlay: np.ndarray | None = None  # the pixels that show how well it was prepared
    legend: str = ""


@dataclass(frozen=True, eq=False)
class ScanPage:
    name: str
    row: Mapping[str, Any]  # of the cohort table, with `predicted`, `message` and `pooled`: its visit's rows
    visits: Sequence[Visit]  # the person's, earliest first
    scans: Sequence[Shown]
    method: str
    classes: Sequence[str]
    score: Mapping[str, Any]  # the model's, as in metrics.json
    norms: Norms
    cautions: Sequence[str] = ()  # about the maps, or the lack of one
    reference: str = ""  # the region that scaled the PET
    synthetic: bool = False


def write_scan_page(path: Path, page: ScanPage) -> None:
    this = next(visit for visit in page.visits if visit.is_this)
    groups = list(describe_groups(page.norms, page.visits, page.row["sex"]))
    write_page(
        path,
        "scan.html",
        page=page,
        row=page.row,
        synthetic=page.synthetic,
        control=page.classes[0],
        patients=" or ".join(page.classes[1:]),
        this=this,
        modalities=[MODALITIES[scan.modality] for scan in page.scans],
        findings=list(_findings(page, groups)),
        views=[_describe_map(scan) for scan in page.scans],
        groups=groups,
        overlays=[picture(scan.overlay, "jpeg") if scan.overlay is not None else "" for scan in page.scans],
        fewest_controls=FEWEST_CONTROLS,
        palette={"for": BLUE, "against": RED, "faintest": FAINTEST, "opacity": OPACITY},
    )


def _describe_map(scan: Shown) -> dict[str, Any]:
    found = scan.map
    described: dict[str, Any] = {
        "modality": MODALITIES[scan.modality],
        "map": found,
        "viewer": None,
        "regions": [],
        "empty": found is not None and not found.evidence.any(),
    }
    if not isinstance(scan.anatomy, Volume):
        pixels = [tinted(scan.anatomy, np.zeros(scan.anatomy.shape), 1)]
        pixels += [tinted(scan.anatomy, found.evidence, found.scale)] if found else []
        return described | {"pictures": [picture(each, "jpeg") for each in pixels]}

    data, affine = scan.anatomy.data, scan.anatomy.affine
    white = (1 if scan.modality == "T1" else 1.15) * float(np.percentile(data[::3, ::3, ::3], 99.5)) or 1
    corners = affine[:3, 3] + scan.anatomy.spacing * [np.zeros(3), np.array(data.shape) - 1]
    viewer = {
        "box": corners.T.tolist(),
        "anatomy": _mosaic(data * (255 / white), "jpeg"),
        "start": HIPPOCAMPUS_MM,
    }
    if found is None or found.regions is None:
        return described | {"viewer": viewer}
    evidence = _mosaic(128.5 + 127 * (found.evidence / found.scale).clip(-1, 1), "png")
    weights = _weights(found).sort_values(key=abs, ascending=False).head(REGIONS)
    regions = found.regions.loc[weights.index].assign(
        title=weights.index.map(region_title), weight=weights, size=weights.abs() / weights.abs().max()
    )
    start = regions[["x", "y", "z"]].iloc[0].tolist() if len(regions) else HIPPOCAMPUS_MM
    viewer |= {"evidence": evidence, "start": start}
    return described | {"viewer": viewer, "regions": regions.to_dict("records")}


def _weights(found: Explained) -> pd.Series:
    """Those of the regions that weighed at all."""
    weights = pd.Series(dtype=float) if found.regions is None else found.regions[found.ranked_by]
    return weights[weights.abs() > SLIGHTEST * weights.abs().max()]


def _mosaic(levels: np.ndarray, kind: str) -> dict[str, Any]:
    """A volume of gray levels as one picture, in which the viewer finds its axial slices row by row."""
    x, y, z = levels.shape
    columns = int(np.ceil(z**0.5))
    tiles = np.zeros((columns**2, y, x), np.uint8)
    tiles[:z] = levels.clip(0, 255).astype(np.uint8).T
    pixels = tiles.reshape(columns, columns, y, x).swapaxes(1, 2).reshape(columns * y, columns * x)
    return {"shape": levels.shape, "columns": columns, "source": picture(pixels, kind)}


def _findings(page: ScanPage, groups: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """What stands out, in plain words."""
    for scan in page.scans:
        if scan.map:
            sign = -1 if page.row["predicted"] == page.classes[0] else 1
            answer = " or ".join(page.classes[1:] if sign > 0 else page.classes[:1])
            leading = (sign * _weights(scan.map)).nlargest(3).loc[lambda found: found > 0]
            if names := [region_title(name).lower() for name in leading.index]:
                where = f"{MODALITIES[scan.modality]}: the" if len(page.scans) > 1 else "The"
                yield f"{where} model's strongest evidence for {answer} lies in the {_listed(names)}."
    for group in groups:
        if group["fitted"]:
            usual = "no key region is beyond the controls' range on the side of disease"
            yield f"{group['title']}: {'; '.join(_unusual(group['rows'])) or usual}."


def _unusual(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    regions: dict[str, list[str]] = {}
    for row in rows:
        if cells := [cell for cell in row["cells"] if cell["unusual"]]:
            limit = "under the 5th" if cells[0]["standing"].percentile < 50 else "over the 95th"
            side = " on both sides" if len(cells) > 1 else cells[0]["side"] and f" on the {cells[0]['side']}"
            regions.setdefault(f"{limit} percentile{side}", []).append(row["title"].lower())
    return [f"{finding} for the {_listed(names)}" for finding, names in regions.items()]


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
