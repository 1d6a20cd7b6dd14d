"""The explainers by name, and their answers as maps that can be added up, drawn and saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from alveus.explain.case import Case
from alveus.explain.evidence import Evidence
from alveus.explain.gradients import cam_views, grad_cam, integrated_gradients, pattern
from alveus.explain.hiding import lime, lime_by_region, lime_on_gray, occlusion
from alveus.runtime.errors import AlveusError
from alveus.runtime.memory import reusing_memory


@dataclass(frozen=True)
class Explainer:
    title: str
    summary: str  # for the reader of a report
    shares: Callable[[Case], list[Tensor]]
    reaches: Callable[[Case], Sequence[int]] = lambda case: range(
        len(case.views)
    )  # the views it can speak of

    def explain(self, case: Case) -> list[Evidence]:
        """One for the scan and another for its paired PET, but none for a modality that it does not reach."""
        reached = {case.views[view].pet for view in self.reaches(case)}
        with reusing_memory():
            return [each for each in Evidence.of(case, self.shares(case)) if each.pet in reached]


EXPLAINERS = {
    "pattern": Explainer(
        "Pattern",
        "the model's weight at each place, times how the scan differs there from the average control",
        pattern,
    ),
    "integrated-gradients": Explainer(
        "Integrated gradients",
        "what each place adds to the score as the average control is turned, step by step, into this scan",
        integrated_gradients,
    ),
    "grad-cam": Explainer(
        "Grad-CAM",
        "where the network's coarse features differ from the average control's, weighed by their effect",
        grad_cam,
        cam_views,
    ),
    "occlusion": Explainer(
        "Occlusion",
        "how far the score falls when each part alone is replaced by the average control's",
        occlusion,
    ),
    "lime": Explainer(
        "LIME",
        "each superpixel's effect on the score, when random sets are replaced by the average control's",
        lime,
    ),
    "lime-regions": Explainer(
        "LIME by region",
        "each part's effect on the score, when random sets are replaced by the average control's",
        lime_by_region,
    ),
    "lime-gray": Explainer(
        "LIME on gray",
        "each superpixel's effect on the score, when random sets are replaced by plain gray",
        lime_on_gray,
    ),
}


def find_explainer(name: str) -> Explainer:
    if name not in EXPLAINERS:
        raise AlveusError(f"There is no explainer called {name!r}. Give one of {', '.join(EXPLAINERS)}.")
    return EXPLAINERS[name]
