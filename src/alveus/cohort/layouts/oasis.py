"""OASIS-1 and OASIS-2: OAS<n>_NNNN_MR<k>/. OASIS-3: OAS3NNNN_MR_dDDDD/, with files named as in BIDS."""

import re
from collections.abc import Callable

from alveus.cohort.identifiers import OASIS_ID, take_oasis_id
from alveus.cohort.layouts import bids
from alveus.cohort.rows import Row

PATTERN = re.compile(r"/(OAS[12]_\d{4}_MR\d|OAS[34]\d{4}_[A-Za-z0-9]+_d\d{4,5})/")
# From the best version to the worst: the average of the repeats, the repeats, and the average once scaled to
# an atlas, which has lost the head's true size.
VERSIONS = [re.compile(name) for name in (r"sbj_111", r"mpr-\d", r"t88_gfc\.", r"t88_masked_gfc\.")]


def describe(scans: list[Row], file_name: Callable[[Row], str]) -> None:
    ranks: dict[Row, int] = {}
    best: dict[tuple[str, str], int] = {}
    for scan in scans:
        path = scan.file.replace("\\", "/")
        found = OASIS_ID.fullmatch(visit := PATTERN.findall(path)[-1])
        assert found is not None
        take_oasis_id(scan, found)
        if scan.dated:
            bids.describe_kind(scan, tracer=visit.split("_")[1])
            continue
        name = file_name(scan)
        rank = next((rank for rank, version in enumerate(VERSIONS) if version.search(name)), len(VERSIONS))
        if "fseg" in name or "/RAW/OLD/" in path:
            scan.unfit = "It is a segmentation or a superseded scan."
        else:
            scan.modality, ranks[scan] = "T1", rank
            best[scan.subject, scan.session] = min(rank, best.get((scan.subject, scan.session), rank))
    for scan, rank in ranks.items():
        if rank > best[scan.subject, scan.session]:
            scan.unfit = "Another processed version of the same acquisition is used."
