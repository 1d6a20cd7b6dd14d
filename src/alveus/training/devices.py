"""What a training runs on: Lightning Fabric, for GPUs and for several processes; or else this process."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from alveus.runtime.compute import Compute


def fabric_for(compute: Compute) -> Any:
    if (device := compute.torch_device()).type == "cpu" and compute.ddp == 1:
        return _ThisProcess()
    from lightning_fabric import Fabric
    from lightning_fabric.plugins.environments import LightningEnvironment
    from lightning_fabric.strategies import DDPStrategy

    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    together = DDPStrategy(start_method="spawn", find_unused_parameters=True)
    return Fabric(
        accelerator=device.type,
        devices=compute.ddp if device.index is None or compute.ddp > 1 else [device.index],
        strategy=together if compute.ddp > 1 else "auto",
        plugins=LightningEnvironment(),  # or, inside a SLURM job, it would take that job's tasks for its own
    )


class _ThisProcess:
    """What Fabric comes to on one CPU, without the second that it takes to import."""

    device, world_size, global_rank, is_global_zero = torch.device("cpu"), 1, 0, True

    def launch(self, train: Callable[[Any, nn.Module], None], network: nn.Module) -> None:
        train(self, network)

    def setup(self, network: nn.Module) -> nn.Module:
        return network

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def broadcast(self, value: Any) -> Any:
        return value

    def barrier(self) -> None:
        pass
