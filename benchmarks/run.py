"""Time alveus as users call it, beside its peers. Each part prints a table for docs/performance.md."""

import argparse
import sys
from pathlib import Path

from arithmetic import arithmetic
from commands import INPUTS, commands, methods
from measuring import print_table
from peers import PEERS, preparation, training
from scale import scale
from training.network import NETWORKS as SHARED

PARTS = {part.__name__: part for part in (commands, methods, arithmetic, preparation, training, scale)}
NETWORKS = ["repbotnet-cesa", "vecnn", "resizer-swin", "irbwsa-vit", "dual-3dm3"]


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("work", type=_absolute, help="a folder for scratch files and logs")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="which to run")
    add("--peers", type=_absolute, default="peers", help="the folder of the peers' environments")
    add("--inputs", nargs="+", choices=INPUTS, default=["head", "pet"], help="for commands")
    add("--methods", nargs="+", default=["linear", *NETWORKS], help="for methods and arithmetic")
    add("--chains", nargs="+", choices=["greedy", "ants"], default=["greedy", "ants"], help="for preparation")
    add("--heads", type=int, default=1, help="for preparation")
    add("--networks", nargs="+", choices=SHARED, default=list(SHARED), help="for training")
    add("--epochs", type=int, default=8, help="for training")
    add("--trainers", nargs="+", choices=PEERS, default=list(PEERS), help="the peers, for training")
    add("--seeds", type=int, default=3, help="how many, for training")
    add("--scans", nargs="+", type=int, default=[200, 2000], help="for scale")
    add("--modality", choices=["GM", "FDG", "T1"], default="GM", help="for scale")
    return parser.parse_args()


def _absolute(path: str) -> Path:
    return Path(path).absolute()


def main() -> int:
    options, status = read_options(), 0
    for name in options.parts:
        print(f"\n## {name.capitalize()}\n", flush=True)
        (options.work / name).mkdir(parents=True, exist_ok=True)
        try:
            print_table(PARTS[name](options, options.work / name))
        except (ChildProcessError, FileNotFoundError) as error:  # the other parts are still worth having
            print(f"\n{error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
