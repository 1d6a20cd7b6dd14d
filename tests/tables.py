"""Made-up cohort tables and predictions."""

import numpy as np
import pandas as pd

from alveus.evaluation.decisions import decide


def make_rows(people, visits=1, scans=1, seed=0):
    """Rows for `people`, a dict of class to count; age, sex, site and quality say nothing of the class."""
    random = np.random.default_rng(seed)
    labels = np.repeat(list(people), list(people.values()))
    person = np.repeat(np.arange(len(labels)), visits * scans)
    paths = [f"scan{index}.nii.gz" for index in range(len(person))]
    return pd.DataFrame(
        {
            "path": paths,
            "subject": [f"s{index:04}" for index in person],
            "label": labels[person],
            "visit": np.arange(len(person)) // scans,
            "age": random.normal(72, 7, len(labels))[person],
            "sex": random.choice(["F", "M"], len(labels))[person],
            "site": random.choice(["north", "south", "west"], len(labels))[person],
            "quality": random.normal(80, 5, len(person)),
            "fold": "",
        }
    )


def make_predictions(rows, classes, strength=1.0, seed=0):
    """Calibrated predictions. With two classes and a scan a visit, the AUC is Phi(strength / sqrt 2)."""
    truth = np.eye(len(classes))[pd.Index(classes).get_indexer(rows["label"])]
    step = strength / np.sqrt(2)
    odds = np.exp(step * (step * truth + np.random.default_rng(seed).normal(size=truth.shape)))
    return decide(rows, odds / odds.sum(axis=1, keepdims=True), classes)
