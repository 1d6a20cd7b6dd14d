"""A small classification problem, importable by the processes of distributed training."""

import os
from functools import partial

import numpy as np
import torch
from torch import nn

from alveus.training.classification import Classification, Labelled
from tests.tables import make_rows


def labelled(people, seed, **options):
    rows = make_rows(people, **options).assign(slice=np.nan)
    labels = (rows["label"] == "AD").to_numpy(int)
    values = np.random.default_rng(seed).normal(size=(len(rows), 2, 2, 3)) + labels[:, None, None, None]
    return Labelled(rows, labels, partial(read, values.astype(np.float32)))


def read(values, row):
    return (values[row],)


def jitter(inputs):
    return [batch + 0.1 * torch.randn_like(batch) for batch in inputs]


def sign(folder, inputs):
    (folder / str(os.getpid())).touch()
    return inputs


def lesson(augment=jitter):
    return Classification(labelled({"CN": 16, "AD": 9}, 0), labelled({"CN": 8, "AD": 8}, 1), augment=augment)


def network(plain=False):
    torch.manual_seed(0)
    middle = [] if plain else [nn.BatchNorm1d(8), nn.Dropout(0.2)]
    return nn.Sequential(nn.Flatten(), nn.Linear(12, 8), *middle, nn.ReLU(), nn.Linear(8, 2))
