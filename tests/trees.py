"""Folders and tables shaped like the studies' downloads. Unless said otherwise, the scans are empty files."""

import textwrap

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort

SCALED = "MPR__GradWarp__B1_Correction__N3__Scaled"
UNIFORM = "Coreg,_Avg,_Std_Img_and_Vox_Siz,_Uniform_Resolution"


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def read(source, **options):
    return read_cohort(source, ReadOptions(**options))


def lines(cohort, *columns):
    return list(cohort.table[list(columns)].itertuples(index=False, name=None))


def adni_name(person, day, image, description=SCALED, *, series=None, time="08_20_30", extension="nii"):
    kind = "PT" if "Co" in description and "Correction" not in description else "MR"
    name = f"ADNI_{person}_{kind}_{description}_Br_20070319113623975_S{series or image}_I{image}.{extension}"
    return f"ADNI/{person}/{description}/{day}_{time}.0/I{image}/{name}"


def aibl_name(person, day, image, description="MPRAGE_ADNI_confirmed", extension="dcm"):
    name = f"AIBL_{person}_MR_{description}__br_raw_20090128144026781_1_S{image}_I{image}.{extension}"
    return f"AIBL/{person}/{description}/{day}_10_11_12.0/S{image}/{name}"
