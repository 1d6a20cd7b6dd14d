"""A gray-matter map that CAT12, SPM or alveus has already brought into MNI space: checked, then kept."""

import numpy as np

from alveus.anatomy.atlas import Atlas, default_atlas
from alveus.anatomy.prepare import Source
from alveus.anatomy.prepared import entry_of
from alveus.anatomy.quality import rate_gray_matter
from alveus.anatomy.regions import region_volumes
from alveus.anatomy.uptake import likeness
from alveus.imaging.read import read_volume
from alveus.imaging.resample import Grid, coarsen
from alveus.imaging.volume import Volume
from alveus.runtime.cache import Entry
from alveus.runtime.errors import ScanError

USUAL_PEAK = (0.2, 4.0)  # of a map of tissue fractions, modulated or not
RESCALED = "Its values are not shares of a voxel, so they were scaled to a peak of 1. Its volumes are rough."


def prepare_gray_matter(source: Source) -> Entry:
    if source.space != "MNI":
        raise ScanError(
            f"{source.file.name}: a gray-matter map must be in MNI space. Give its mwp1 file, or its T1."
        )
    scan = read_volume(source.file, "GM")
    image = coarsen(scan, 1.0)
    rating = rate_gray_matter(source.file.name, likeness(image, expected_white=0), scan.spacing)
    warnings = [*scan.warnings, *rating.warnings]
    peak = float(np.percentile(image.data[::2, ::2, ::2], 99.9))
    if not USUAL_PEAK[0] < peak < USUAL_PEAK[1]:
        image = image.holding(image.data / peak)
        warnings.append(RESCALED)
    return entry_of(
        {"image": image},
        modality="GM",
        native_grid=Grid.of(scan),
        quality=rating.score,
        warnings=warnings,
        measures={"gm_ml": float(image.data.sum()) * image.voxel_ml, **gray_volumes(image, default_atlas())},
        grades=rating.grades,
    )


def gray_volumes(modulated: Volume, atlas: Atlas) -> dict[str, float]:
    """`<region>_ml` of gray matter. Regions of CSF or white matter are left out."""
    return {name: ml for name, ml in region_volumes({"gm": modulated}, atlas).items() if ml > 0}
