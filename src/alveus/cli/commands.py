"""Each verb's options. A verb imports its workflow only when it runs, so that --help is quick."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from alveus.cli import words
from alveus.cohort.options import ReadOptions
from alveus.runtime.compute import Compute
from alveus.workflows.options import ReproduceOptions, TrainOptions

Training = Annotated[TrainOptions | None, Parameter(name="*", group="Training")]
Reproducing = Annotated[ReproduceOptions | None, Parameter(name="*", group="Training")]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group="Reading the input")]
Speed = Annotated[Compute | None, Parameter(name="*", group="Speed")]

app = App(
    name="alveus",
    help="From raw brain MRI and PET to an Alzheimer's classifier whose score can be believed.",
    help_format="plaintext",
    default_parameter=Parameter(negative_iterable=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


def _options(*groups: Any) -> dict[str, Any]:
    return {name: value for group in groups if group for name, value in asdict(group).items()}


@app.command(sort_key=1)
def demo(out: Path, /, *, controls: int = 20, speed: Speed = None) -> int:
    """Make a synthetic cohort, then train, predict and report on it.

    Args:
        out: The folder for the scans, the run and the prediction.
        controls: How many healthy people; about half as many patients join them.
    """
    from alveus.workflows.demo import demo

    result = demo(out, controls=controls, **_options(speed))
    print("These scans are synthetic: the scores say nothing about real patients.")
    return max(words.scored(result.run), words.predicted(result.predictions, result.prediction_folder))


@app.command(sort_key=2)
def check(
    cohort: Path,
    /,
    *,
    out: Path | None = None,
    images: bool | None = None,
    reading: Reading = None,
    speed: Speed = None,
) -> int:
    """Say what a cohort holds, and what was skipped, duplicated and confounded.

    Args:
        cohort: A table or a folder.
        out: Write the cohort table here, to edit and to train on.
        images: Compare the images for copies and repeat scans. By default, if that is quick.
    """
    from alveus.workflows.check import check

    print(check(cohort, out, images=images, **_options(reading, speed)))
    return 0


@app.command(sort_key=3)
def prepare(
    inputs: list[Path],
    /,
    *,
    out: Path,
    atlas: Path | None = None,
    reference: str | None = None,
    reading: Reading = None,
    speed: Speed = None,
) -> int:
    """Write masks, tissue and MNI maps, regional volumes and a quality report.

    Args:
        inputs: Scans, DICOM folders or cohorts.
        out: The folder for the results.
        atlas: Measure the regions of this atlas in MNI space.
        reference: The region that scales a PET to SUVR: pons, cerebellum or brain.
    """
    from alveus.workflows.prepare import prepare

    result = prepare(inputs, out, atlas=atlas, reference=reference, **_options(reading, speed))
    return words.finished(result.failed, out / "report.html")


@app.command(sort_key=4)
def train(
    cohort: Path,
    /,
    *,
    out: Path,
    method: list[str] | None = None,
    training: Training = None,
    reading: Reading = None,
    speed: Speed = None,
) -> int:
    """Cross-validate by person, save the models and write a report.

    Args:
        cohort: A table or a folder.
        out: The run folder. The same command resumes in it.
        method: A name from `alveus methods`, or package.module:name. Repeat it to compare several.
    """
    _head_start(method or [], speed or Compute())
    from alveus.workflows.train import train

    return words.scored(train(cohort, out, method=method or (), **_options(training, reading, speed)))


def _head_start(methods: list[str], compute: Compute) -> None:
    """Networks will need workers with torch, and a core is free to import it now."""
    from alveus.runtime.workers import fork_workers_from

    if set(methods) - {"linear"} and not compute.cluster and compute.ddp == 1 and compute.processes > 1:
        fork_workers_from("alveus.cli.preload")


@app.command(sort_key=5)
def predict(
    run: Path,
    inputs: list[Path],
    /,
    *,
    out: Path,
    method: str | None = None,
    report: bool = True,
    explainer: str | None = None,
    age: float | None = None,
    sex: str | None = None,
    pet: Path | None = None,
    reading: Reading = None,
    speed: Speed = None,
) -> int:
    """Classify new scans, and explain each decision.

    Args:
        run: A run, or one method's model folder.
        inputs: Scans, DICOM folders or cohorts.
        out: The folder for the results.
        method: Which of the run's methods; by default its first.
        report: Write each scan's page and explanation.
        explainer: pattern, integrated-gradients, grad-cam, occlusion, lime, lime-regions or lime-gray.
        age: The person's age in years.
        sex: F or M.
        pet: The scan's PET, for a model that takes pairs.
    """
    from alveus.workflows.predict import predict

    options = _options(reading, speed)
    options |= {"explainer": explainer, "age": age, "sex": sex, "pet": pet}
    return words.predicted(predict(run, inputs, out, method=method, report=report, **options), out)


@app.command(sort_key=6)
def evaluate(
    run: Path,
    cohort: Path,
    /,
    *,
    out: Path,
    method: list[str] | None = None,
    classes: str | None = None,
    reading: Reading = None,
    speed: Speed = None,
) -> int:
    """Score a trained run on another labelled cohort.

    Args:
        run: A run, or one method's model folder.
        cohort: A table or a folder.
        out: The folder for the results.
        method: Which of the run's methods; by default all.
        classes: Which labels make the run's classes, where they differ: CN=healthy,AD=patient.
    """
    from alveus.workflows.evaluate import evaluate

    options = _options(reading, speed)
    return words.scored(evaluate(run, cohort, out, method=method or (), classes=classes, **options))


@app.command(sort_key=7)
def reproduce(
    method: str,
    cohort: Path,
    /,
    *,
    out: Path,
    test: Path | None = None,
    rows: list[str] | None = None,
    training: Reproducing = None,
    reading: Reading = None,
    speed: Speed = None,
) -> int:
    """Run a paper's experiments, under its own split and split by person.

    Args:
        method: The paper's method.
        cohort: A table or a folder.
        out: The folder for the results. The same command resumes in it.
        test: A second cohort, for experiments that test on one.
        rows: Run only these rows or groups of rows, separated by commas. Others can be added later.
    """
    from alveus.workflows.reproduce import reproduce

    result = reproduce(method, cohort, out, test=test, rows=rows or (), **_options(training, reading, speed))
    if len(result.table):
        words.table(result.table.drop(columns="not_run"))
    return words.finished(result.failed, result.report)


@app.command(sort_key=8)
def export(run: Path, /, *, out: Path, method: str | None = None) -> int:
    """Write a model as ONNX.

    Args:
        run: A run, or one method's model folder.
        out: The .onnx file.
        method: Which of the run's methods; by default its first.
    """
    from alveus.workflows.export import export

    print(f"Wrote {export(run, out, method=method)}")
    return 0


@app.command(sort_key=9)
def methods(name: str | None = None, /) -> int:
    """List each method, what it takes, and its settings.

    Args:
        name: Show one method in full, with its paper's recipe.
    """
    from alveus.methods.registry import describe_methods

    words.methods(describe_methods(name), full=name is not None)
    return 0


@app.command(sort_key=10)
def colouriser(
    photographs: Path,
    /,
    *,
    out: Path,
    epochs: int = 30,
    width: int = 64,
    pixels: int = 176,
    seed: int = 0,
    speed: Speed = None,
) -> int:
    """Train the colouriser of resizer-swin on colour photographs.

    Args:
        photographs: A folder of them.
        out: The .safetensors file.
        epochs: How long it trains.
        width: Of its first layer; 64 as published.
        pixels: The side of a training crop.
        seed: Decides every random draw.
    """
    from alveus.workflows.colouriser import colouriser

    print(
        colouriser(photographs, out, epochs=epochs, width=width, pixels=pixels, seed=seed, **_options(speed))
    )
    return 0


@app.command(sort_key=11)
def cache(*, clear: bool = False, cache: Path | None = None) -> int:
    """Show what the cache holds, or empty it.

    Args:
        clear: Delete every entry. Runs and models do not need them.
        cache: The cache folder, if it is not the usual one.
    """
    store = Compute(cache=cache).store
    if clear:
        store.clear()
    words.cache(store.root, store.contents())
    return 0
