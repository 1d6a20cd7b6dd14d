"""An epoch of RepBoTNet-CESA or VECNN at its paper's input size, against plain fp32 PyTorch fed by TorchIO.

    pip install torchio
    python benchmarks/epoch_volumes.py repbotnet-cesa
    python benchmarks/epoch_volumes.py vecnn

Both sides start from prepared scans, which are synthetic: ours from the cache, and TorchIO from NIfTI files.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import torch
import torchio
from epoch import arguments, our_epoch, plain_epoch, ready_scans, report
from torch import Tensor, nn

from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.methods.method import Task
from alveus.methods.registry import find_method
from alveus.methods.settings import with_settings
from alveus.networks import convolution, repbotnet, vecnn
from alveus.networks.volumes import OnVolumes
from alveus.runtime.compute import Compute
from alveus.views.scans import Scans, View

TASK = Task(("CN", "AD"), "GM")
STOCK = {convolution.Conv2d: nn.Conv2d, convolution.Conv3d: nn.Conv3d, vecnn.GELU: nn.GELU}
SCANS = {"repbotnet-cesa": 24, "vecnn": 8}
TINY = {"spacing": 8, "size": 32, "width": 8}


class Plain(nn.Module):
    """The same network of torch's own layers, with every tensor in torch's usual layout."""

    def __init__(self, ours: OnVolumes) -> None:
        super().__init__()
        self.network, self.coronal = ours.network, ours.coronal
        for module in self.modules():
            module.__class__ = STOCK.get(type(module), type(module))
            if isinstance(module, repbotnet.SelfAttention | vecnn.ChannelNorm):
                module.register_forward_hook(lambda _module, _inputs, output: output.contiguous())

    def forward(self, volumes: Tensor) -> Tensor:
        x = volumes[:, 0].transpose(1, 2).contiguous() if self.coronal else volumes
        return self.network.head(self.network.features(x).flatten(2).mean(2))


def torchio_dataset(scans: Scans, view: View, augment: bool, files: str) -> torchio.SubjectsDataset:
    subjects = []
    for number, (scan, label) in enumerate(zip(scans, TASK.labels(scans), strict=True)):
        volume, path = scan.view(view), files.format(number)
        torchio.ScalarImage(tensor=torch.tensor(volume.data)[None], affine=volume.affine).save(path)
        subjects.append(torchio.Subject(image=torchio.ScalarImage(path), label=int(label)))
    spatial = [torchio.RandomFlip(), torchio.RandomAffine(), torchio.RandomElasticDeformation()]
    intensity = [
        torchio.RandomBlur(),
        torchio.RandomMotion(),
        torchio.RandomGhosting(),
        torchio.RandomNoise(),
    ]
    transform = torchio.Compose([torchio.OneOf(spatial), torchio.OneOf(intensity)]) if augment else None
    return torchio.SubjectsDataset(subjects, transform)


def unpack(batch: dict) -> tuple[Tensor, Tensor]:
    return batch["image"][torchio.DATA], torch.as_tensor(batch["label"])


def main() -> None:
    parser = arguments(__doc__, scans=0)
    parser.add_argument("method", choices=SCANS)
    parser.add_argument("--batch", type=int, default=4, help="VECNN's own, 16, needs about 11 GB")
    parser.add_argument("--format", choices=[".nii.gz", ".nii"], default=".nii.gz", help="of TorchIO's files")
    given = parser.parse_args()
    count, settings = (
        given.scans or SCANS[given.method],
        {"batch": given.batch} | (TINY if given.tiny else {}),
    )
    method = with_settings(find_method(given.method, "paper"), settings)
    (view,) = method.views(TASK)
    torch.manual_seed(0)

    with tempfile.TemporaryDirectory() as folder:
        compute = Compute(jobs=1, cache=Path(folder) / "cache")
        options = {"spacing": 3, "modality": "GM", "classes": TASK.classes, "compute": compute}
        scans = ready_scans(
            write_synthetic_cohort(Path(folder), -(-count // 2), **options), [view], count, compute
        )
        dataset = torchio_dataset(scans, view, given.method == "vecnn", f"{folder}/{{}}{given.format}")
        plain_compute, recipe = replace(compute, precision="fp32"), method.recipe
        network = Plain(method.build(TASK))
        plain = plain_epoch(
            network, dataset, recipe, given.epochs, plain_compute, unpack, torchio.SubjectsLoader
        )
        ours = our_epoch(method.start(TASK), method.lesson(TASK, scans, scans), recipe, given.epochs, compute)
    report(
        f"{given.method}, {len(scans)} scans of {view.grid().shape}, batch {given.batch}",
        ours,
        plain,
        compute,
    )


if __name__ == "__main__":
    main()
