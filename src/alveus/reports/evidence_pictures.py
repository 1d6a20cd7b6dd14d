"""Explanations in colour: red is evidence against the control class, and blue is evidence for it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from alveus.imaging.volume import Volume
from alveus.reports.overlays import BLUE, RED, Tint, three_planes
from alveus.reports.page import number, picture
from alveus.reports.run_page import MeanExplanation

FAINTEST = 0.15  # of the full scale; weaker evidence is not drawn
OPACITY = 0.85
BRAIN_BOX_MM = ((-80, 80), (-114, 80), (-72, 88))
APART_MM = 40  # between the two places that a mean map is cut through
MOST_REGIONS = 24
TISSUES = {"gm": "gray_matter", "wm": "white_matter", "csf": "cerebrospinal_fluid"}


def strength(evidence: np.ndarray, scale: float) -> np.ndarray:
    """From 0 to 1: how much colour positive evidence gets."""
    return ((evidence / max(scale, 1e-30) - FAINTEST) / (1 - FAINTEST)).clip(0, 1)


def tinted(gray: np.ndarray, evidence: np.ndarray, scale: float) -> np.ndarray:
    """(rows, columns, 3) bytes, from a 2D image in [0, 1] and its evidence."""
    pixels = 255 * gray.clip(0, 1)[..., None]
    for sign, colour in ((1, RED), (-1, BLUE)):
        pixels = pixels + OPACITY * strength(sign * evidence, scale)[..., None] * (np.array(colour) - pixels)
    return pixels.round().astype(np.uint8)


def region_title(name: str) -> str:
    """hippocampus_left becomes Left hippocampus."""
    words = TISSUES.get(name, name).split("_")
    sides = [word for word in words if word in ("left", "right")]
    return " ".join(sides + [word for word in words if word not in sides]).capitalize()


def mean_of_volumes(
    brain: Volume,
    maps: Mapping[str, Volume],
    scale: float,
    ranked: pd.DataFrame,
    classes: Sequence[str],
    people: int,
) -> MeanExplanation:
    """A row of cuts for each modality, and the first of the `ranked`, indexed by modality and region."""
    rows = [np.hstack([_cuts(brain, each, scale, at) for at in _two_peaks(each)]) for each in maps.values()]
    ranked = ranked[ranked["per_ml"] != 0]
    table = pd.DataFrame(
        {
            "region": [region_title(name) for _, name in ranked.index],
            "scan": [modality for modality, _ in ranked.index],
            "log-odds per ml": [number(value, "+.4f") for value in ranked["per_ml"]],
            "log-odds in all": [number(value, "+.2f") for value in ranked["log_odds"]],
        }
    ).head(MOST_REGIONS)
    order = f" Rows: {', then '.join(maps)}." if len(maps) > 1 else ""
    caption = (
        f"{_caption(classes, people)} It is drawn on the template, through its two highest peaks.{order}"
    )
    shown = table if len(maps) > 1 else table.drop(columns="scan")
    return MeanExplanation(picture(np.vstack(rows), "jpeg"), caption, shown)


def mean_of_pictures(
    average: np.ndarray, evidence: np.ndarray, classes: Sequence[str], people: int
) -> MeanExplanation:
    plain, coloured = (tinted(average, each, np.abs(evidence).max()) for each in (0 * evidence, evidence))
    margin = np.zeros_like(plain)  # so that the figure is as wide as that of a volume
    caption = (
        f"{_caption(classes, people)} It is drawn on the average control, from one image of each person, and "
        "means most where the images are aligned. The files do not say which side is the person's left."
    )
    return MeanExplanation(picture(np.hstack([margin, plain, coloured, margin])), caption)


def _caption(classes: Sequence[str], people: int) -> str:
    patients = " or ".join(classes[1:])
    return (
        f"The mean explanation of {people} people with {patients}, each by the fold model that never saw "
        f"them. Red is evidence for {patients}, and blue for {classes[0]}."
    )


def _cuts(brain: Volume, evidence: Volume, scale: float, through: np.ndarray) -> np.ndarray:
    tints = [
        Tint(evidence.holding(strength(sign * evidence.data, scale)), colour, OPACITY)
        for sign, colour in ((1, RED), (-1, BLUE))
    ]
    return np.asarray(three_planes(brain, tints, through=through.tolist(), box=BRAIN_BOX_MM, white=1.3))


def _two_peaks(evidence: Volume) -> list[np.ndarray]:
    """The highest place, and the highest that is well away from it and from its mirror image."""
    strong = np.argsort(evidence.data[::2, ::2, ::2], axis=None)[::-1]
    indices = 2 * np.stack(np.unravel_index(strong, evidence.data[::2, ::2, ::2].shape), axis=1)
    places = indices @ evidence.affine[:3, :3].T + evidence.affine[:3, 3]
    folded = np.column_stack([np.abs(places[:, 0]), places[:, 1:]])
    return [places[0], places[np.argmax(np.linalg.norm(folded - folded[0], axis=1) > APART_MM)]]
