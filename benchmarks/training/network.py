"""The network that alveus and its peers all train, and the settings that they share. It needs only torch."""

from itertools import pairwise

from torch import nn

SIZE = 48  # voxels along each axis of the brain's box
DEGREES, SCALE = 10, 0.1  # each scan is either turned and scaled, or mirrored half of the time
BATCH, LEARNING_RATE = 8, 1e-3  # of Adam, as ClinicaDL has no AdamW
CHANNELS = (1, 8, 16, 32, 64)


def conv4_fc3(classes: int) -> nn.Module:
    """ClinicaDL's kind of CNN (Wen et al., 2020), with one block fewer for a smaller input."""
    blocks = [
        nn.Sequential(
            nn.Conv3d(before, after, 3, padding=1), nn.BatchNorm3d(after), nn.ReLU(), nn.MaxPool3d(2)
        )
        for before, after in pairwise(CHANNELS)
    ]
    features = CHANNELS[-1] * (SIZE // 2 ** len(blocks)) ** 3
    head = [nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, classes)]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Dropout(0.5), *head)
