"""A score from 0 to 100 in the role of CAT12's rating, and the refusal of scans that cannot be used.

Each measure is graded between three marks: 100 at `good`, 70 at `fair`, 40 at `bad`. A scan that is past
`bad` on any of them fails. Otherwise the shortfalls are pooled so that the largest counts most.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alveus.anatomy.uptake import Likeness
from alveus.runtime.errors import ScanError

ORDINARY = 70  # a score under this comes with a warning
POOLING = 4  # the order of the norm that pools the shortfalls


@dataclass(frozen=True)
class Check:
    name: str
    good: float
    fair: float
    bad: float
    trouble: str  # what a poor value means; {} stands for the value

    def shortfall(self, value: float) -> float:
        """0 at `good` or better, 30 at `fair`, 60 at `bad`, and infinite beyond it or for no number."""
        sign = np.sign(self.bad - self.good)
        marks = sign * np.array([self.good, self.fair, self.bad])
        return float(
            np.nan_to_num(
                np.interp(sign * value, marks, (0, 30, 60), right=np.inf), nan=np.inf, posinf=np.inf
            )
        )


@dataclass(frozen=True)
class Rating:
    score: float
    grades: dict[str, float]  # of each check, from 40 to 100
    warnings: tuple[str, ...]


COVERAGE = Check("coverage", 0.985, 0.93, 0.85, "only {:.0%} of the brain is in the image")

NO_UPTAKE = (
    "it shows no whole brain that has taken up FDG. It may be a T1 MRI (for which give --modality T1), "
    "another kind of scan or another part of the body"
)
PET_FIT = Check("fit", 0.88, 0.78, 0.68, "it matches FDG uptake in a brain poorly (correlation {:.2f})")
PET_NOISE = Check("noise", 0.06, 0.16, 0.3, "its noise is {:.0%} of the brain's uptake")
PET_RESOLUTION = Check("resolution", 2.5, 6.5, 10, "its voxels are {:.1f} mm across")
PAIR_FIT = Check("fit to its T1", 0.85, 0.75, 0.65, "it matches its T1 poorly (correlation {:.2f})")
OFFSET = Check("placement", 3, 5.5, 8, "its brain lies {:.0f} mm from where it does in MNI space")

MAP_FIT = Check("fit", 0.85, 0.75, 0.65, "it matches gray matter in MNI space poorly (correlation {:.2f})")
MAP_RESOLUTION = Check("resolution", 2, 6.5, 10, "its voxels are {:.1f} mm across")


def rate(name: str, measured: Sequence[tuple[Check, float]]) -> Rating:
    """The rating of the scan called `name`. The first check that it fails is given as the cause."""
    shortfalls = np.array([check.shortfall(value) for check, value in measured])
    troubles = [check.trouble.format(value) for check, value in measured]
    if np.isinf(shortfalls).any():
        raise failure(name, troubles[shortfalls.argmax()])
    score = max(0, round(100 - np.linalg.norm(shortfalls, POOLING)))
    grades = {check.name: 100 - round(short) for (check, _), short in zip(measured, shortfalls, strict=True)}
    warning = f"Its quality is only {score}: {troubles[shortfalls.argmax()]}."
    return Rating(score, grades, (warning,) if score < ORDINARY else ())


def failure(name: str, cause: str) -> ScanError:
    return ScanError(
        f"{name} fails quality control: {cause}. Look at the image, and replace it or leave it out."
    )


def rate_pet(name: str, found: Likeness, spacing: np.ndarray, *more: tuple[Check, float]) -> Rating:
    """Disease lowers the fit a little, so the marks lie below what scans of patients reach."""
    if found.white_share > 1.03 and found.fit > PET_FIT.fair:
        cause = (
            "its white matter is brighter than its gray matter, as in a T1 MRI (for which give --modality T1)"
        )
        raise failure(name, f"{cause} or an amyloid PET, and never with FDG")
    # From afar a whole head in an MRI has a brain's outline, but not its pattern, and it has a bright scalp.
    if found.coverage > COVERAGE.bad and (found.pattern < 0.2 or found.surroundings > 0.45):
        raise failure(name, NO_UPTAKE)
    usual = [(COVERAGE, found.coverage), (PET_FIT, found.fit), (PET_NOISE, found.noise)]
    return rate(name, [*usual, (PET_RESOLUTION, voxel_mm(spacing)), *more])


def rate_gray_matter(name: str, found: Likeness, spacing: np.ndarray) -> Rating:
    if found.surroundings > 0.45 or (found.white_share > 0.2 and found.fit > MAP_FIT.bad):
        cause = "it is bright outside gray matter, so it is no gray-matter map in MNI space"
        raise failure(name, f"{cause} (for a scan, give --modality T1 or FDG)")
    placed = [(OFFSET, found.offset), (COVERAGE, found.coverage), (MAP_FIT, found.fit)]
    return rate(name, [*placed, (MAP_RESOLUTION, voxel_mm(spacing))])


def voxel_mm(spacing: np.ndarray) -> float:
    """The root mean square of a voxel's sides, so that thick slices count for more than fine pixels."""
    return float(np.sqrt(np.mean(spacing**2)))
