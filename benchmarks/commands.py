"""The verbs on real scans, by command line and from Python, and `train` for each method."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from measuring import ALVEUS, Row, emptied, measure, real_data


class Inputs(NamedTuple):
    data_set: str
    kind: str  # of its scans, in words
    trained: int  # people
    new: int  # other people, to evaluate on, and to prepare and predict unless there is a `single` scan
    single: str = ""
    folds: int = 5


INPUTS = {
    "head": Inputs("ixi-t1", "2 mm heads", 12, 4, "heads/fnndsc.nii.gz", folds=2),
    "heads": Inputs("ixi-t1", "2 mm heads", 64, 16),
    "pet": Inputs("cdi-fdg-pet", "PET", 109, 20),
}
METHOD_INPUTS = Inputs("cdi-fdg-pet", "PET", 16, 0)
SESSION = """
import json, sys, time, alveus
seconds = []
for verb, arguments, options in json.loads(sys.argv[1]):
    start = time.perf_counter()
    getattr(alveus, verb)(*arguments, **options)
    seconds.append(time.perf_counter() - start)
json.dump(seconds, open("seconds.json", "w"))
"""


class Call(NamedTuple):
    verb: str
    arguments: list[str]
    options: dict[str, Any]

    def command(self) -> list[str | Path]:
        flags = [
            f"--no-{name}" if value is False else f"--{name}={value}" for name, value in self.options.items()
        ]
        return [ALVEUS, self.verb, *self.arguments, *flags]


def commands(options: Namespace, work: Path) -> Iterator[Row]:
    """By command line each call is a process. From Python, one process makes them all, and imports once."""
    fastest = min((measure([ALVEUS, "--help"], work) for _ in range(3)), key=lambda cost: cost.seconds)
    yield {"Command": "`--help`, best of three", **fastest.cells(), "From Python, seconds": ""}
    for name in options.inputs:
        calls = _calls(INPUTS[name], emptied(work / name))
        measure(
            [sys.executable, "-c", SESSION, json.dumps([*calls.values()])], emptied(work / name / "python")
        )
        in_python = json.loads((work / name / "python/seconds.json").read_text())
        shell = emptied(work / name / "shell")
        for (title, call), seconds in zip(calls.items(), in_python, strict=True):
            cost = measure(call.command(), shell)
            yield {"Command": title, **cost.cells(), "From Python, seconds": f"{seconds:.1f}"}


def methods(options: Namespace, work: Path) -> Iterator[Row]:
    """What a method costs before its epochs add up: two folds of one epoch, on a few scans."""
    cohort, _ = write_cohorts(METHOD_INPUTS, work)
    for name in options.methods:
        call = Call("train", [str(cohort)], {"out": "run", "method": name, "folds": 2, "epochs": 1})
        yield {"Method": f"`{name}`", **measure(call.command(), emptied(work / name)).cells()}


def write_cohorts(inputs: Inputs, folder: Path) -> tuple[Path, Path]:
    """Tables of the people to train on and of the new ones, each with both classes."""
    source = real_data() / inputs.data_set
    rows = pd.read_csv(source / "cohort.tsv", sep="\t").dropna(subset="label")
    rows = rows.assign(path=source / rows["path"])
    rows = rows.iloc[rows.groupby("label").cumcount().argsort(kind="stable")]  # the classes take turns
    rows[inputs.new :][: inputs.trained].to_csv(folder / "trained.tsv", sep="\t", index=False)
    rows[: inputs.new].to_csv(folder / "new.tsv", sep="\t", index=False)
    return folder / "trained.tsv", folder / "new.tsv"


def _calls(inputs: Inputs, folder: Path) -> dict[str, Call]:
    """Each has an empty cache of its own, unless its title says otherwise."""
    cohort, other = map(str, write_cohorts(inputs, folder))
    many, others = f"{inputs.trained} {inputs.kind}", f"{inputs.new} {inputs.kind}"
    new, few = (str(real_data() / inputs.single), "one 1 mm head") if inputs.single else (other, others)

    def call(verb: str, arguments: list[str], out: str, cache: str = "", **more: Any) -> Call:
        return Call(verb, arguments, {"out": out, "cache": f"caches/{cache or out}", **more})

    return {
        f"`check`, {many}": call("check", [cohort], "checked.tsv"),
        f"`prepare`, {few}": call("prepare", [new], "prepared"),
        f"`train`, {many}": call("train", [cohort], "run", folds=inputs.folds),
        f"`predict --no-report`, {few}": call("predict", ["run", new], "bare", report=False),
        f"`predict`, {few}": call("predict", ["run", new], "explained"),
        f"`predict`, {few}, already in the cache": call("predict", ["run", new], "again", cache="explained"),
        f"`evaluate`, {others}": call("evaluate", ["run", other], "evaluated"),
    }
