"""A user's own network, for commands that run in other processes."""

import os
import signal
from pathlib import Path

from torch import nn


class Net(nn.Sequential):
    """Each line of the file that KILL_AT names kills one process, after that many training steps."""

    steps = 0

    def __init__(self, classes):
        layers = [nn.Conv3d(1, 4, 4, 4), nn.BatchNorm3d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1)]
        super().__init__(*layers, nn.Linear(4 * 4**3, classes))

    def forward(self, volumes):
        if self.training and "KILL_AT" in os.environ:
            Net.steps += 1
            schedule = Path(os.environ["KILL_AT"])
            due = schedule.read_text().split()
            if due and Net.steps >= int(due[0]):
                schedule.write_text("\n".join(due[1:]))
                os.kill(os.getpid(), signal.SIGKILL)
        return super().forward(volumes)
