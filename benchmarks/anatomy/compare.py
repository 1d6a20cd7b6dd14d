"""alveus beside the peers' chains. Results are kept in WORK, so chains may run at different times.

time      whole process, empty cache, all outputs written: seconds, and the largest process's memory
dice      how well the reference regions of the youngest and oldest held-out heads overlap once warped
atropos   gray matter against that of the ANTs chain
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from heads import DATA, held_out, read_labels, reference_file, scan_file
from scipy.ndimage import map_coordinates

from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.template import mni_grid, template
from alveus.imaging.read import read_volume
from alveus.imaging.resample import Grid, resample
from alveus.imaging.write import write_volume
from alveus.runtime.compute import Compute

FINE_HEADS = ("fnndsc.nii.gz", "philips-dicom", "colin27.nii.gz")


def time_chains(options: argparse.Namespace) -> None:
    kept = options.work / "times.json"
    results = json.loads(kept.read_text()) if kept.exists() else {}
    scans = timed_heads(options.work, options.heads, options.spacing)
    for chain in options.chains:
        out = options.work / "timed" / chain
        shutil.rmtree(out, ignore_errors=True)
        ours = [
            Path(sys.executable).with_name("alveus"),
            "prepare",
            *scans,
            "--out",
            out,
            "--cache",
            out / "cache",
        ]
        # Every chain may use every core.
        environment = {name: value for name, value in os.environ.items() if not name.endswith("NUM_THREADS")}
        start = time.perf_counter()
        command = ours if chain == "alveus" else peer_command(options, chain, out, scans)
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"The {chain} chain failed.")
        results[f"{chain}, {len(scans)} x {options.spacing:g} mm"] = {
            "seconds": seconds,
            "seconds_per_head": seconds / len(scans),
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "peak_gb": usage.ru_maxrss / 2**20,
        }
        kept.write_text(json.dumps(results, indent=2))
    print(pd.DataFrame(results).T.round(2))


def timed_heads(work: Path, count: int, spacing: float) -> list[Path]:
    """Three heads that were scanned at about 1 mm, then IXI heads; all resliced to this spacing."""
    sources = [DATA / "heads" / name for name in FINE_HEADS] + [scan_file(head) for head in held_out()]
    files = [work / f"{spacing:g}mm/head{index}.nii.gz" for index in range(count)]
    for source, file in zip(sources, files, strict=False):
        if not file.exists():
            scan = read_volume(source)
            shape = np.round(scan.data.shape * scan.spacing / spacing).astype(int)
            fine = resample(scan, Grid(tuple(shape), scan.affine @ np.diag([*(spacing / scan.spacing), 1])))
            write_volume(file, fine.holding((fine.data * (2000 / fine.data.max())).astype(np.int16)))
    return files


def label_dice(options: argparse.Namespace) -> None:
    heads = held_out()[: options.heads // 2] + held_out()[-(options.heads // 2) :]
    for chain in options.chains:
        if chain == "alveus":
            warped = [carried_labels(head) for head in heads]
        else:
            warped = [
                read_labels(folder / "labels.nii.gz").data for folder in run_peer(options, chain, heads)
            ]
        scores = np.array([overlaps(*pair) for pair in itertools.combinations(warped, 2)])
        print(
            f"{chain}: all regions {np.nanmean(scores[:, 1:]):.3f}, hippocampi {scores[:, 47:49].mean():.3f}"
        )


def carried_labels(head: str) -> np.ndarray:
    labels = read_labels(reference_file(head))
    places = prepare_scan(Source(scan_file(head)), Compute()).deformation(mni_grid()).data
    to_index = np.linalg.inv(labels.affine)
    return map_coordinates(
        labels.data, np.moveaxis(places @ to_index[:3, :3].T + to_index[:3, 3], -1, 0), order=0
    )


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each label's Dice; NaN where neither image has it."""
    both, one, other = (
        np.bincount(each.ravel(), minlength=256) for each in (first[first == second], first, second)
    )
    return 2 * both / np.where(one + other, one + other, np.nan)


def against_atropos(options: argparse.Namespace) -> None:
    heads = held_out()[:: len(held_out()) // options.heads][: options.heads]
    for head, folder in zip(heads, run_peer(options, "ants", heads), strict=True):
        theirs = read_volume(folder / "gm.nii.gz")
        ours = prepare_scan(Source(scan_file(head)), Compute()).on_scan("gm").data
        dice = overlaps(ours > 0.5, theirs.data > 0.5)[1]
        print(
            f"{head}: gray-matter Dice {dice:.2f}, volume {ours.sum() / theirs.data.sum():.2f} of Atropos's"
        )


def run_peer(options: argparse.Namespace, chain: str, heads: list[str]) -> list[Path]:
    """Each head's folder of results, which is made only if it is not there."""
    folders = {head: options.work / chain / f"{head}_T1" for head in heads}
    if missing := [head for head in heads if not (folders[head] / "labels.nii.gz").exists()]:
        command = peer_command(options, chain, options.work / chain, [scan_file(head) for head in missing])
        subprocess.run(
            [*command, "--labels", *map(reference_file, missing)], check=True, stdout=subprocess.DEVNULL
        )
    return list(folders.values())


def peer_command(options: argparse.Namespace, chain: str, out: Path, scans: list[Path]) -> list[str | Path]:
    return [
        options.peers,
        Path(__file__).with_name("peers.py"),
        chain,
        options.work / "template",
        out,
        *scans,
    ]


if __name__ == "__main__":
    tasks = {"time": time_chains, "dice": label_dice, "atropos": against_atropos}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("work", type=Path)
    parser.add_argument("--peers", default="peers/anatomy/bin/python", help="a Python with requirements.txt")
    parser.add_argument(
        "--chains", nargs="+", choices=["alveus", "greedy", "ants"], default=["alveus", "greedy"]
    )
    parser.add_argument("--heads", type=int, default=8)
    parser.add_argument("--spacing", type=float, default=1.0, help="of the timed heads, in millimetres")
    arguments = parser.parse_args()
    for name in ("t1", "gm", "wm", "csf"):
        write_volume(arguments.work / f"template/{name}.nii.gz", getattr(template(), name))
    tasks[arguments.task](arguments)
