"""What is measured does not depend on the format that a scan came in."""

import gzip
import subprocess

import dcm2niix
import pandas as pd
import pydicom
import pytest

import alveus


def test_real_dicom_gives_the_volumes_of_its_nifti_and_names_no_patient(real_data, tmp_path, capfd):
    series = real_data / "heads/philips-dicom"
    subprocess.run(
        [dcm2niix.bin, "-b", "n", "-f", "converted", "-o", tmp_path, series], check=True, capture_output=True
    )
    alveus.prepare([series, tmp_path / "converted.nii"], tmp_path / "out", jobs=1)
    volumes = pd.read_csv(tmp_path / "out/volumes.tsv", sep="\t").filter(like="_ml")
    assert volumes["icv_ml"][0] > 1000
    assert volumes.iloc[0].to_dict() == pytest.approx(volumes.iloc[1].to_dict(), rel=0.005, abs=0.005)

    name = str(pydicom.dcmread(next(series.iterdir())).PatientName)
    assert name not in "".join(capfd.readouterr())
    for file in (tmp_path / "out").rglob("*.*"):
        content = file.read_bytes()
        assert name.encode() not in (gzip.decompress(content) if file.suffix == ".gz" else content)
        assert name not in str(file)
