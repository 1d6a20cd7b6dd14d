"""Cross-validation with ClinicaDL: `with_clinicadl.py SPLITS OUT NETWORK EPOCHS`.

It runs in clinicadl.txt's environment. As its manual advises for speed, the scans are converted once to
tensors, with the fixed transforms applied. Precision is mixed where that works.
"""

import json
import sys
from pathlib import Path

import pandas as pd
import torch
import torchio
from clinicadl.callbacks import LRSchedulerCallback, ModelCheckpointCallback, MonitorCallback
from clinicadl.data.dataloader import DataLoader
from clinicadl.data.datasets import BidsDataset, TensorDataset
from clinicadl.io.bids import BidsFileType
from clinicadl.losses.config import BCEWithLogitsLossConfig
from clinicadl.models import SupervisedModel
from clinicadl.optim import OptimizationConfig
from clinicadl.optim.lr_schedulers.config import OneCycleLRConfig
from clinicadl.optim.optimizers.config import AdamConfig
from clinicadl.split import Split
from clinicadl.train import ComputationalConfig, Trainer
from clinicadl.transforms import TransformsHandler
from network import BATCH, DEGREES, LEARNING_RATE, NETWORKS, SCALE, SIZE, peers_use_bf16


def cross_validate(splits: pd.DataFrame, out: Path, name: str, epochs: int) -> None:
    splits = splits.assign(participant_id="sub-" + splits["subject"], session_id="ses-M000").astype(
        {"label": float}
    )
    scans = as_tensors(splits, out / "bids")
    steps = epochs * -(-(splits == "train").sum().max() // BATCH)
    schedule = OneCycleLRConfig(max_lr=LEARNING_RATE, total_steps=steps, pct_start=0.1, cycle_momentum=False)
    model = SupervisedModel(
        network=NETWORKS[name](1),  # its models take two classes as one logit
        loss=BCEWithLogitsLossConfig(),
        optimizer=AdamConfig(lr=LEARNING_RATE, fused=True),
    )
    callbacks = [
        LRSchedulerCallback(schedule),
        ModelCheckpointCallback("loss"),
        MonitorCallback(enabled=False),
    ]
    trainer = Trainer(out / "maps", model, None, OptimizationConfig(num_epochs=epochs), callbacks)
    found = {}
    for index, fold in enumerate(splits.filter(like="fold_")):
        train, validation, test = (
            scans.subset(splits[splits[fold] == part]) for part in ("train", "validation", "test")
        )
        split = Split(index, train, validation)
        split.build_train_loader(batch_size=BATCH)
        split.build_val_loader(batch_size=BATCH)
        trainer.train(split, ComputationalConfig(gpu=False, amp=peers_use_bf16(name), seed=index))
        best = trainer.maps.training.splits[index].models.best_models.metrics["loss"].model_pt
        model.load_state_dict(torch.load(best))
        found |= predict(model, test)
    splits["probability"] = splits["participant_id"].map(found)
    splits[["subject", "probability"]].to_csv(out / "predictions.tsv", sep="\t", index=False)


def as_tensors(splits: pd.DataFrame, bids: Path) -> TensorDataset:
    """ClinicaDL reads BIDS, so the scans are first linked into such a tree."""
    for row in splits.itertuples():
        (folder := bids / row.participant_id / row.session_id / "pet").mkdir(parents=True)
        (folder / f"{row.participant_id}_{row.session_id}_pet.nii.gz").symlink_to(row.file)
    description = {"Name": "PET", "BIDSVersion": "1.10.0", "DatasetType": "raw"}
    (bids / "dataset_description.json").write_text(json.dumps(description))
    choices = [torchio.RandomFlip(copy=False), torchio.RandomAffine(SCALE, DEGREES, copy=False)]
    transforms = TransformsHandler(
        image_transforms=[torchio.Resize(SIZE), torchio.ZNormalization()],
        augmentations=[torchio.OneOf(choices, copy=False)],
    )
    scans = BidsDataset(bids, BidsFileType(data_type="pet", suffix="pet"), splits, transforms, ["label"])
    return scans.to_tensors("small", save_transforms=True, n_proc=torch.get_num_threads())


@torch.no_grad()
def predict(model: SupervisedModel, scans: TensorDataset) -> dict[str, float]:
    scans.eval()
    batches = [model.eval().prediction_step(batch) for batch in DataLoader(scans, batch_size=BATCH)]
    return {scan.participant_id: scan["output"].sigmoid().item() for batch in batches for scan in batch}


if __name__ == "__main__":
    cross_validate(pd.read_csv(sys.argv[1], sep="\t"), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
