"""Cross-validation on labels that mean nothing: a random one for each true person."""

from dataclasses import replace

import numpy as np

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.evaluation.folds import assign_folds
from alveus.evaluation.metrics import auc
from alveus.methods.linear import Linear
from alveus.runtime.compute import Compute
from alveus.workflows.cross_validation import cross_validate, plan_jobs, split_by_person
from alveus.workflows.options import TrainOptions
from alveus.workflows.study import open_study, prepare_study


def grouped_study(cohort, method=None, **options):
    study = open_study(read_cohort(cohort, ReadOptions()), TrainOptions(**options), Compute(1))
    return prepare_study(study, (method or Linear()).views(study.task), independent=False)


def random_label_auc(study, true_people, seed, work, method=None, folds=5):
    """`true_people` numbers each row's person, whom the study had to find for itself."""
    labels = np.random.default_rng(seed).permutation(true_people.max() + 1)[true_people] % 2
    rows = study.scans.rows.assign(label=np.array(study.task.classes)[labels])
    splits = split_by_person(replace(study.scans, rows=rows), assign_folds(rows, folds, seed), seed)
    jobs = plan_jobs("linear", method or Linear(), study.task, splits, seed, work)
    predictions = cross_validate({"linear": jobs})["linear"].predictions
    return auc(labels, predictions[[f"p_{name}" for name in study.task.classes]].to_numpy())
