"""Small DICOM series, written from the standard's definitions, with a patient who must never be named."""

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

PATIENT = {"PatientName": "Quixote^Alonso", "PatientID": "MRN8675309", "PatientBirthDate": "19410317"}
PRIVATE_WORDS = ("Quixote", "Alonso", "8675309", "19410317")


def write_series(folder, data, affine, *, number=1, slopes=None, order=None, name="{}_{}.dcm", **fields):
    """One file per slice along the last axis of `data`, whose `affine` leads to RAS. Returns the files."""
    folder.mkdir(parents=True, exist_ok=True)
    lps = np.diag([-1, -1, 1, 1]) @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    shared = {
        **PATIENT,
        "SOPClassUID": MRImageStorage,
        "StudyInstanceUID": "1.2.3.4",
        "SeriesInstanceUID": generate_uid(entropy_srcs=[str(folder), str(number)]),
        "SeriesNumber": number,
        "StudyDate": "20200102",
        "StudyTime": "101010",
        "Modality": "MR",
        "SeriesDescription": "t1_mprage_sag",
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "ImageOrientationPatient": (lps[:3, :2] / spacing[:2]).T.ravel().round(6).tolist(),
        "PixelSpacing": [round(spacing[1], 6), round(spacing[0], 6)],
        "SliceThickness": round(spacing[2], 6),
        "Rows": data.shape[1],
        "Columns": data.shape[0],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "RescaleIntercept": 0,
        **fields,
    }
    files = []
    for index in range(data.shape[2]):
        slope = 1 if slopes is None else slopes[index]
        instance = index if order is None else int(order[index])
        image = Dataset()
        image.update(shared)
        image.SOPInstanceUID = f"{image.SeriesInstanceUID[:50]}.{index + 1}"
        image.InstanceNumber = instance + 1
        image.ImagePositionPatient = (lps @ [0, 0, index, 1])[:3].round(4).tolist()
        image.RescaleSlope = slope
        image.PixelData = (data[:, :, index].T / slope).round().astype("<i2").tobytes()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        files.append(folder / name.format(number, instance))
        image.save_as(files[-1], enforce_file_format=True)
    return files
