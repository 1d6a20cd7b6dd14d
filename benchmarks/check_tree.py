"""How long `alveus check` takes on a large tree of each layout. It opens no scan, so the files are empty.

python benchmarks/check_tree.py [--scans 20000] [--layout adni]...
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

VISITS = 4  # of each person
DIAGNOSES = ("CN", "MCI", "AD")
DESCRIPTION = "MPR__GradWarp__B1_Correction__N3__Scaled"

File = tuple[str, str]  # its path, and the text to add to it


def adni(person: int) -> Iterator[File]:
    subject = f"{person % 60:03}_S_{person:04}"
    if person == 0:
        yield "labels.csv", "RID,PTID,VISCODE,EXAMDATE,DX_bl,AGE,PTGENDER,DX" + ",other" * 100 + "\n"
    for visit in range(VISITS):
        image, year, label = VISITS * person + visit, 2006 + visit, DIAGNOSES[person % 3]
        name = f"ADNI_{subject}_MR_{DESCRIPTION}_Br_20070319113623975_S{image}_I{image}.nii"
        yield f"ADNI/{subject}/{DESCRIPTION}/{year}-04-18_08_20_30.0/I{image}/{name}", ""
        yield (
            "labels.csv",
            f"{person},{subject},m{12 * visit},{year}-05-09,{label},70,Male,{label}{',1.5' * 100}\n",
        )


def bids(person: int) -> Iterator[File]:
    subject = f"sub-{person:05}"
    if person == 0:
        yield "participants.tsv", "participant_id\tsex\n"
    yield "participants.tsv", f"{subject}\tF\n"
    yield (sessions := f"{subject}/{subject}_sessions.tsv"), "session_id\tdiagnosis\tage\n"
    for visit in range(VISITS):
        for extension in ("nii.gz", "json"):
            yield f"{subject}/ses-{visit}/anat/{subject}_ses-{visit}_T1w.{extension}", ""
        yield sessions, f"ses-{visit}\t{DIAGNOSES[person % 3]}\t{70 + visit}\n"


def hand_made(person: int) -> Iterator[File]:
    if person == 0:
        yield "labels.csv", "ID;Group;Age\n"
    yield "labels.csv", f"{person};{DIAGNOSES[person % 3]};70,5\n"
    for visit in range(VISITS):
        yield f"scans/p{person:05}_visit{visit}_T1.nii.gz", ""


def class_folders(person: int) -> Iterator[File]:
    for visit in range(VISITS):
        yield f"train/{DIAGNOSES[person % 3]}/{person} ({visit}).jpg", ""


LAYOUTS = {"adni": adni, "bids": bids, "hand-made": hand_made, "class-folders": class_folders}


def measure(layout: str, scans: int, root: Path) -> str:
    for person in range(scans // VISITS):
        for name, text in LAYOUTS[layout](person):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            with (root / name).open("a") as stream:
                stream.write(text)
    labels = ["--labels", root / "labels.csv"] if (root / "labels.csv").exists() else []
    command = [Path(sys.executable).with_name("alveus"), "check", root, *labels, "--out", root / "cohort.tsv"]
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    rows = [line.split("\t") for line in (root / "cohort.tsv").read_text().splitlines()[1:]]
    labelled = sum(row[2] in DIAGNOSES for row in rows)
    return f"{layout:<14}{labelled:>7} labelled scans {seconds:6.1f} s {cpu:6.1f} CPU-s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=20_000)
    parser.add_argument("--layout", action="append", choices=LAYOUTS)
    arguments = parser.parse_args()
    for layout in arguments.layout or LAYOUTS:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(layout, arguments.scans, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
