"""`export`: a model as one ONNX file, from its views to its probabilities."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from alveus.runtime.errors import AlveusError
from alveus.runtime.files import to_json, whole
from alveus.workflows.run_folder import open_models
from alveus.workflows.saved_model import Model


class Average(nn.Module):
    def __init__(self, classifiers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.classifiers = nn.ModuleList(classifiers)

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.stack([classifier(*inputs).softmax(1) for classifier in self.classifiers]).mean(0)


def export(run: str | Path, out: str | Path, *, method: str | None = None) -> Path:
    """The file takes a batch of each view. Its metadata name the classes and describe the views."""
    if (out := Path(out)).suffix != ".onnx":
        raise AlveusError(f"--out is {out}. Give a file name that ends in .onnx.")
    (model,) = open_models(Path(run), [method] if method else [])
    try:
        program = _as_onnx(model)
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise AlveusError(
            f"torch cannot write {model.card.method} as ONNX: {str(cause).strip().splitlines()[0][:200]}. "
            "Change that part of the network, or use `alveus predict`."
        ) from error
    views = [{"view": type(view).__name__, "settings": view} for view in model.views]
    program.model.metadata_props.update(classes=to_json(model.task.classes), views=to_json(views))
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which hold the paths of whoever exported it
    with whole(out) as partial:
        program.save(partial, external_data=False)
    return out


def _as_onnx(model: Model) -> torch.onnx.ONNXProgram:
    examples = tuple(torch.zeros(2, *shape) for shape in model.card.shapes)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter's, about its own internals
        program = torch.onnx.export(
            Average(model.classifiers).eval(),
            examples,
            input_names=[f"input_{number}" for number in range(len(examples))],
            output_names=["probabilities"],
            dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in examples),),
            verbose=False,
        )
    assert program is not None
    return program
