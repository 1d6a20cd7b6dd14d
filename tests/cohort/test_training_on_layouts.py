"""Each layout trains as it was unzipped. All hold the same six synthetic heads, which are prepared once."""

import nibabel
import pandas as pd
import pytest

import alveus
from alveus.anatomy.synthetic import synthetic_gray_matter, synthetic_head
from tests.trees import adni_name, aibl_name, write

ILL = [False, True] * 3

# Each layout: a person's scan, the table's name, its header, and the person's line in it.
LAYOUTS = {
    "class folders": (lambda n, ill: f"train/{'AD' if ill else 'CN'}/p{n}/t1.hdr", None, "", None),
    "BIDS": (
        lambda n, ill: f"sub-{n}/anat/sub-{n}_T1w.hdr",
        "participants.tsv",
        "participant_id\tgroup",
        lambda n, ill: f"sub-{n}\t{'AD' if ill else 'CN'}",
    ),
    "ADNI": (
        lambda n, ill: adni_name(f"002_S_000{n}", "2006-04-18", n, extension="hdr"),
        "DXSUM.csv",
        "RID,VISCODE,EXAMDATE,DXCURREN",
        lambda n, ill: f"{n},bl,2006-05-01,{1 + 2 * ill}",
    ),
    "AIBL": (
        lambda n, ill: aibl_name(n, "2008-03-04", n, extension="hdr"),
        "aibl_pdxconv.csv",
        "RID,SITEID,VISCODE,DXCURREN",
        lambda n, ill: f"{n},1,bl,{1 + 2 * ill}",
    ),
    "OASIS-1": (
        lambda n, ill: f"disc1/OAS1_000{n}_MR1/RAW/OAS1_000{n}_MR1_mpr-1_anon.hdr",
        "cross-sectional.csv",
        "ID,Hand,CDR",
        lambda n, ill: f"OAS1_000{n}_MR1,R,{ill / 2}",
    ),
    "OASIS-2": (
        lambda n, ill: f"OAS2_000{n}_MR1/RAW/mpr-1.nifti.hdr",
        "longitudinal.csv",
        "Subject ID,MRI ID,Group,CDR",
        lambda n, ill: f"OAS2_000{n},OAS2_000{n}_MR1,Converted,{int(ill)}",
    ),
    "OASIS-3": (
        lambda n, ill: f"OAS3000{n}_MR_d0100/anat1/sub-OAS3000{n}_ses-d0100_T1w.hdr",
        "OASIS3_UDSb4_cdr.csv",
        "OASISID,days_to_visit,CDRTOT",
        lambda n, ill: f"OAS3000{n},0,{int(ill)}",
    ),
    "CAT12": (
        lambda n, ill: f"mri/mwp1s{n}.hdr",
        "labels.csv",
        "ID;DX",
        lambda n, ill: f"s{n};{'AD' if ill else 'CN'}",
    ),
}


@pytest.fixture(scope="module")
def heads():
    return [synthetic_head(seed, severity=ill, spacing=3) for seed, ill in enumerate(ILL)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_generated_tree_trains(tmp_path, heads, layout):
    scan_name, table, header, line = LAYOUTS[layout]
    expected = {}
    for number, (ill, scan) in enumerate(zip(ILL, heads, strict=True), 1):
        scan = synthetic_gray_matter(number, severity=ill, spacing=4) if layout == "CAT12" else scan
        (file := tmp_path / "in" / scan_name(number, ill)).parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Pair(scan.data, scan.affine), file)
        expected[scan_name(number, ill)] = "AD" if ill else "CN"
    labels = table and write(
        tmp_path / "in" / table, "\n".join([header, *(line(n, ill) for n, ill in enumerate(ILL, 1))])
    )
    alveus.train(tmp_path / "in", tmp_path / "run", labels=labels, folds=3, jobs=1)
    predictions = pd.read_csv(tmp_path / "run/linear/predictions.tsv", sep="\t")
    assert dict(zip(predictions["path"], predictions["label"], strict=True)) == expected
    assert predictions["subject"].nunique() == len(ILL)
    assert predictions["p_AD"].between(0, 1).all()
