"""The peers' chains. This file runs in their environment (requirements.txt), and does not import alveus."""

import argparse
from functools import cache
from pathlib import Path
from typing import Any


@cache
def brain_extraction() -> Any:
    from deepbet.bet import BrainExtraction

    return BrainExtraction(no_gpu=True)


def greedy(command: str, **images: Any) -> None:
    from picsl_greedy import Greedy3D

    Greedy3D().execute(f"-V 0 {command}", **images)


def prepare_greedy(scan: Path, template: Path, out: Path) -> None:
    """deepbet, N4 at a quarter of the size, then greedy's affine and warp. It finds no tissue."""
    import SimpleITK as sitk

    brain_extraction().run(str(scan), mask_path=str(out / "mask.nii.gz"))
    head = sitk.ReadImage(scan, sitk.sitkFloat32)
    mask = sitk.ReadImage(out / "mask.nii.gz", sitk.sitkUInt8)
    mask.CopyInformation(head)
    shrink = [max(1, round(4 / spacing)) for spacing in head.GetSpacing()]
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.Execute(sitk.Shrink(head, shrink), sitk.Shrink(mask, shrink))
    brain = sitk.Mask(head * sitk.Exp(-sitk.Cast(n4.GetLogBiasFieldAsImage(head), sitk.sitkFloat32)), mask)
    images = {"fixed": sitk.ReadImage(template / "t1.nii.gz", sitk.sitkFloat32), "moving": brain}
    match = "-i fixed moving -m NCC 2x2x2"
    greedy(f"-i fixed moving -moments 1 -o {out}/start.mat", **images)
    greedy(f"{match} -a -dof 12 -ia {out}/start.mat -n 100x50x0 -o {out}/affine.mat", **images)
    greedy(f"{match} -it {out}/affine.mat -n 100x50x10 -o {out}/warp.nii.gz", **images)
    greedy(f"-rf fixed -rm moving {out}/warped.nii.gz -r {out}/warp.nii.gz {out}/affine.mat", **images)


def carry_greedy(labels: Path, template: Path, out: Path) -> None:
    chain = f"{out}/warp.nii.gz {out}/affine.mat"
    greedy(f"-rf {template}/t1.nii.gz -ri NN -rm {labels} {out}/labels.nii.gz -r {chain}")


def prepare_ants(scan: Path, template: Path, out: Path) -> None:
    """deepbet's mask, then ANTs: N4, default SyN, Atropos with the template's priors, and modulation."""
    import ants

    brain_extraction().run(str(scan), mask_path=str(out / "mask.nii.gz"))
    head, fixed = ants.image_read(str(scan)), ants.image_read(str(template / "t1.nii.gz"))
    mask = head.new_image_like(ants.image_read(str(out / "mask.nii.gz")).numpy())
    brain = ants.n4_bias_field_correction(head, mask) * mask
    found = ants.registration(fixed, brain, "SyN", outprefix=f"{out}/")
    priors = [
        ants.apply_transforms(
            brain,
            ants.image_read(str(template / f"{name}.nii.gz")),
            found["invtransforms"],
            whichtoinvert=[True, False],
        )
        for name in ("csf", "gm", "wm")
    ]
    tissues = ants.atropos(brain, mask, i=priors, m="[0.1,1x1x1]", c="[5,0]", priorweight=0.25)[
        "probabilityimages"
    ]
    for name, tissue in zip(("csf", "gm", "wm"), tissues, strict=True):
        ants.image_write(tissue, str(out / f"{name}.nii.gz"))
    jacobian = ants.create_jacobian_determinant_image(fixed, found["fwdtransforms"][0])
    modulated = ants.apply_transforms(fixed, tissues[1], found["fwdtransforms"]) * jacobian
    ants.image_write(modulated, str(out / "modulated.nii.gz"))
    ants.image_write(found["warpedmovout"], str(out / "warped.nii.gz"))


def carry_ants(labels: Path, template: Path, out: Path) -> None:
    import ants

    fixed, moving = ants.image_read(str(template / "t1.nii.gz")), ants.image_read(str(labels))
    chain = [f"{out}/1Warp.nii.gz", f"{out}/0GenericAffine.mat"]
    ants.image_write(
        ants.apply_transforms(fixed, moving, chain, "nearestNeighbor"), str(out / "labels.nii.gz")
    )


CHAINS = {"greedy": (prepare_greedy, carry_greedy), "ants": (prepare_ants, carry_ants)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("chain", choices=CHAINS)
    parser.add_argument("template", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--labels", type=Path, nargs="+", help="one for each scan, to carry along its warp")
    arguments = parser.parse_args()
    prepare, carry = CHAINS[arguments.chain]
    for index, scan in enumerate(arguments.scans):
        folder = arguments.out / scan.name.split(".")[0]
        folder.mkdir(parents=True, exist_ok=True)
        prepare(scan, arguments.template, folder)
        if arguments.labels:
            carry(arguments.labels[index], arguments.template, folder)
