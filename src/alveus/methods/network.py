"""The usual method: one network, taught by the one training loop."""

from dataclasses import dataclass, field

from torch import nn

from alveus.methods.method import Fit, Method, Task
from alveus.training.classification import Classification
from alveus.training.loop import Lesson, Sitting, train_network
from alveus.training.recipe import Recipe
from alveus.views.scans import Scans


@dataclass(frozen=True, kw_only=True)
class NetworkMethod(Method):
    recipe: Recipe = field(default_factory=Recipe)

    def start(self, task: Task) -> nn.Module:
        """The network as training begins: the place to load pretrained weights and to freeze layers."""
        return self.build(task)

    def lesson(self, task: Task, train: Scans, validation: Scans) -> Lesson:
        views = self.views(task)
        return Classification(task.labelled(train, views), task.labelled(validation, views))

    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        network = self.start(task)
        history = train_network(network, self.lesson(task, train, validation), self.recipe, sitting)
        return Fit(network, history)
