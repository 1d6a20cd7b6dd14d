"""The experiments of Dual-3DM3-AD (Khan et al., 2024), for `reproduce`."""

from alveus.methods.experiments import Experiment, Paper, Protocol

MAIN_TASK = "CN,AD"
TASKS = {"cn-ad": MAIN_TASK, "mci-ad": "MCI,AD", "cn-mci": "CN,MCI", "three": "CN,MCI,AD"}
COMPARATORS = ("svm", "random-forest", "naive-bayes")
REPORTED = {"accuracy": 98.0, "sensitivity": 97.8, "specificity": 97.5, "f1": 98.2}


def _experiments(task: str) -> list[Experiment]:
    """The fused network, each arm alone, and the comparators. The first two share their segmenter."""
    main = TASKS[task] == MAIN_TASK
    classes = "" if main else TASKS[task]
    return [
        Experiment(
            f"{task}-fused",
            task,
            "dual-3dm3",
            reported=REPORTED if main else {},
            classes=classes,
            note="The paper ranks fused above MRI, and MRI above PET." if main else "",
            needs_pairs=True,
        ),
        Experiment(f"{task}-mri", task, "dual-3dm3-mri", classes=classes, shares_parts_with=f"{task}-fused"),
        Experiment(f"{task}-pet", task, "dual-3dm3-pet", classes=classes),
        *(Experiment(f"{task}-{name}", task, name, classes=classes) for name in COMPARATORS),
    ]


PAPER = Paper(
    title="Dual-3DM3-AD: mixed transformer based semantic segmentation and triplet pre-processing for "
    "early multi-class Alzheimer's diagnosis",
    citation="Khan, Mahendran, Perumal and Faheem, IEEE TNSRE 32, 2024, doi:10.1109/TNSRE.2024.3357723",
    data="ADNI T1 and FDG-PET pairs of 100 CN, 100 MCI and, it seems, 100 AD people.",
    classes=MAIN_TASK,
    protocol=Protocol(
        unit="person",
        folds=10,
        validation=0.1,
        note="The paper gives 90:10 with 10 folds, and elsewhere 90/10/15. It names no unit, but has one "
        "pair of scans for each person.",
    ),
    experiments=tuple(experiment for task in TASKS for experiment in _experiments(task)),
    notes=(
        "The reported accuracy exceeds both sensitivity and specificity, which only rounding allows.",
        "The paper describes three binary tasks; the three-class one follows its title.",
        "It gives no settings or features for its comparators, and ranks the random forest first among them. "
        "Here they read the voxels that linear reads.",
    ),
)
