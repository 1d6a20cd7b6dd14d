"""Cross-validation with MONAI and TorchIO: `with_monai.py SPLITS OUT NETWORK EPOCHS`.

It runs in monai.txt's environment, and follows MONAI's advice on fast training as far as that applies to a
CPU: the fixed transforms are cached once for all folds, batches come from a thread, tensors carry no
metadata, and precision is mixed where that works.
"""

import sys
from copy import deepcopy
from pathlib import Path

import pandas as pd
import torch
import torchio
from monai import transforms
from monai.data import CacheDataset, Dataset, ThreadDataLoader
from network import BATCH, DEGREES, LEARNING_RATE, NETWORKS, SCALE, SIZE, peers_use_bf16
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


def cross_validate(splits: pd.DataFrame, out: Path, name: str, epochs: int) -> None:
    fixed = [
        transforms.LoadImaged("image", ensure_channel_first=True),
        transforms.Resized("image", (SIZE,) * 3, mode="trilinear"),
        transforms.NormalizeIntensityd("image"),
        transforms.EnsureTyped("image", track_meta=False),
    ]
    files = [{"image": row.file, "label": row.label} for row in splits.itertuples()]
    scans = CacheDataset(files, transforms.Compose(fixed), num_workers=None, copy_cache=False, progress=False)
    for fold in splits.filter(like="fold_"):
        train, validation, test = (
            splits.index[splits[fold] == part] for part in ("train", "validation", "test")
        )
        network = fit([scans[at] for at in train], [scans[at] for at in validation], name, epochs)
        torch.save(network.state_dict(), out / f"{fold}.pt")
        splits.loc[test, "probability"] = (
            predict(network, [scans[at] for at in test]).softmax(1)[:, 1].numpy()
        )
    splits[["subject", "probability"]].to_csv(out / "predictions.tsv", sep="\t", index=False)


def fit(train: list[dict], validation: list[dict], name: str, epochs: int) -> nn.Module:
    """The network at the epoch of its lowest validation loss."""
    choices = [torchio.RandomFlip(copy=False), torchio.RandomAffine(SCALE, DEGREES, copy=False)]
    augment = transforms.Lambdad("image", torchio.OneOf(choices, copy=False))
    loader = ThreadDataLoader(Dataset(train, augment), batch_size=BATCH, shuffle=True)
    network = NETWORKS[name](2).to(memory_format=torch.channels_last_3d)
    network.forward = torch.autocast("cpu", torch.bfloat16, enabled=peers_use_bf16(name))(network.forward)
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, epochs * len(loader), pct_start=0.1, cycle_momentum=False
    )
    labels, lowest, best = torch.tensor([scan["label"] for scan in validation]), torch.inf, {}
    for _ in range(epochs):
        network.train()
        for batch in loader:
            optimiser.zero_grad()
            cross_entropy(network(batch["image"]).float(), batch["label"]).backward()
            optimiser.step()
            schedule.step()
        if (loss := cross_entropy(predict(network, validation), labels)) < lowest:
            lowest, best = loss, deepcopy(network.state_dict())
    network.load_state_dict(best)
    return network


@torch.no_grad()
def predict(network: nn.Module, scans: list[dict]) -> Tensor:
    images = torch.stack([scan["image"] for scan in scans])
    return torch.cat([network.eval()(batch) for batch in images.split(BATCH)]).float()


if __name__ == "__main__":
    torch.manual_seed(0)
    Path(sys.argv[2]).mkdir()
    cross_validate(pd.read_csv(sys.argv[1], sep="\t"), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
