"""What frozen layers make of each slice: worked out once, for every epoch, fold and run."""

import hashlib
from dataclasses import InitVar, dataclass, field

import numpy as np
import torch
from torch import nn

from alveus.imaging.volume import Volume
from alveus.networks.slicewise import Slicewise
from alveus.views.scans import Scan, View


@dataclass(frozen=True, kw_only=True)
class Frozen(View):
    """The layers' outputs for a stack: (features, 1, slices) or (channels x rows, columns, slices).

    The layers take gray pictures. They are known in the cache by their weights, so they must not change
    while this view is in use. A row is worked out when it is first read.
    """

    source: View
    layers: InitVar[nn.Module]
    fingerprint: str = field(init=False)

    def __post_init__(self, layers: nn.Module) -> None:
        summary = hashlib.sha256(repr(layers).encode())
        for tensor in layers.state_dict().values():
            summary.update(tensor.cpu().contiguous().numpy().data)
        object.__setattr__(self, "fingerprint", summary.hexdigest())
        object.__setattr__(self, "_network", Slicewise(layers))

    def make(self, scan: Scan) -> Volume:
        device = scan.compute.torch_device()
        network = self.__dict__["_network"].to(device).eval()
        with torch.no_grad():
            outputs = network.each_slice(torch.tensor(scan.view(self.source).data, device=device)[None])[0]
        columns = outputs.shape[-1] if outputs.ndim > 2 else 1
        return Volume(outputs.reshape(len(outputs), -1, columns).permute(1, 2, 0).cpu().numpy(), np.eye(4))

    def worth_caching(self, scan: Scan) -> bool:
        return True
