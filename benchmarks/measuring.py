"""What the parts of run.py share: whole processes measured, and Markdown tables."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ALVEUS = Path(sys.executable).with_name("alveus")
SAMPLING_SECONDS = 0.1

Row = Mapping[str, str]
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_gb: float  # resident memory, summed over the process and all that it started

    def cells(self) -> dict[str, str]:
        return {
            "Seconds": f"{self.seconds:.{2 if self.seconds < 1 else 1}f}",
            "CPU seconds": f"{self.cpu_seconds:.1f}",
            "Peak GB": f"{self.peak_gb:.2f}",
        }


def real_data() -> Path:
    folder = os.environ.get("ALVEUS_TEST_DATA") or sys.exit("Set ALVEUS_TEST_DATA: see docs/results.md.")
    return Path(folder).absolute()


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def measure(command: Command, folder: Path, cache: Path | None = None) -> Cost:
    """Run it in `folder`, free to use every core. It leaves its log there, and by default alveus's cache."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("NUM_THREADS")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each run would time Python's compiler
    environment["ALVEUS_CACHE"] = str(cache or folder / "cache")
    sizes, ended, start = [], threading.Event(), time.perf_counter()
    spent: dict[int, float] = {}  # `usage` misses forked workers, and this a process's last moments
    with (folder / "log.txt").open("w") as log:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)

    def watch() -> None:
        while not ended.wait(SAMPLING_SECONDS):
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(True)]
                sizes.append(sum(each.memory_info().rss for each in family))
                spent.update({each.pid: sum(each.cpu_times()[:2]) for each in family})

    threading.Thread(target=watch, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    ended.set()
    if status:
        raise ChildProcessError(f"A command failed: see {log.name}")
    return Cost(
        seconds, max(usage.ru_utime + usage.ru_stime, sum(spent.values())), max(sizes, default=0) / 1e9
    )


def print_table(rows: Iterable[Row]) -> None:
    """Each row as soon as it is measured."""
    for number, row in enumerate(rows):
        heading = [" | ".join(row), " | ".join("---" for _ in row)] if number == 0 else []
        for line in [*heading, " | ".join(row.values())]:
            print(f"| {line} |", flush=True)
