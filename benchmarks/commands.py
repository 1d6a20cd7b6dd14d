"""The commands as users call them, each a whole process: `commands.py WORK [CASE...]`.

It reads the real data sets in ALVEUS_TEST_DATA. Each case starts from an empty cache, unless it is called
warm. The prediction cases need the run of `train-t1`, and the warm cases their cold ones.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ["ALVEUS_TEST_DATA"])
PET, HEAD = DATA / "cdi-fdg-pet/cohort.tsv", DATA / "heads/fnndsc.nii.gz"
SLICE_CLASSES = "NonDemented,demented=VeryMildDemented+MildDemented+ModerateDemented"
CASES: dict[str, list[str | Path]] = {
    "help": ["--help"],
    "demo": ["demo"],
    "check-pet": ["check", PET],
    "train-pet": ["train", PET, "--out"],
    "train-pet-warm": ["train", PET, "--out"],
    "train-slices": ["train", DATA / "kaggle-slices/cohort.tsv", "--classes", SLICE_CLASSES, "--out"],
    "train-t1": ["train", DATA / "ixi-t1/cohort.tsv", "--out"],
    "prepare": ["prepare", HEAD, "--out"],
    "predict": ["predict", "train-t1", HEAD, "--out"],
    "predict-warm": ["predict", "train-t1", HEAD, "--out"],
    "predict-no-report": ["predict", "train-t1", HEAD, "--no-report", "--out"],
}


def measure(name: str, work: Path) -> str:
    cache = work / "caches" / name.removesuffix("-warm")
    for old in [work / name] if name.endswith("-warm") else [work / name, cache]:
        shutil.rmtree(old, ignore_errors=True)
    arguments = CASES[name] + ([name] if CASES[name][-1] in ("--out", "demo") else [])
    environment, start = os.environ | {"ALVEUS_CACHE": str(cache)}, time.monotonic()
    with (work / f"{name}.log").open("w") as log:
        command = [sys.executable, "-m", "alveus", *arguments]
        process = subprocess.Popen(command, cwd=work, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    outcome = f"failed: see {log.name}" if status else f"largest process {usage.ru_maxrss / 1e6:.2f} GB"
    return f"{name:20} {time.monotonic() - start:7.2f} s  {outcome}"


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    for case in sys.argv[2:] or CASES:
        print(measure(case, folder), flush=True)
