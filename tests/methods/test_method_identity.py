from dataclasses import dataclass

import pytest

import alveus
from alveus.methods import linear, vecnn
from alveus.methods.experiments import Experiment, Paper, Protocol
from alveus.methods.identity import method_identity
from alveus.methods.method import Variant
from alveus.methods.registry import find_method
from alveus.methods.settings import with_settings
from alveus.runtime.errors import AlveusError


@pytest.mark.parametrize(
    ("name", "setting"),
    [("resizer-swin", "colouriser"), ("resizer-swin", "pretrained"), ("irbwsa-vit", "pretrained")],
)
def test_it_follows_what_a_file_of_weights_holds(name, setting, tmp_path):
    file, found = tmp_path / "weights.safetensors", []
    method = with_settings(find_method(name), {setting: str(file)})
    for content in ("one", "two", "one"):
        file.write_text(content)
        found.append(method_identity(method))
    assert found[0] == found[2] != found[1]


@dataclass(frozen=True, kw_only=True)
class Stopped(linear.Linear):
    pretrained: str = ""

    def fit(self, task, train, validation, sitting):
        raise KeyboardInterrupt(sitting.folder)


@pytest.mark.parametrize("verb", ["train", "reproduce"])
def test_work_that_began_with_other_weights_is_not_taken_up(verb, maps_cohort, tmp_path, monkeypatch):
    file = tmp_path / "weights.safetensors"
    monkeypatch.setitem(vecnn.METHODS, "stopped", Variant("", Stopped(spacing=8, pretrained=str(file))))
    split, rows = Protocol(unit="person", validation=0.3), (Experiment("only", "main", "stopped"),)
    paper = Paper(title="", citation="", data="", classes="CN,AD", protocol=split, experiments=rows)
    monkeypatch.setattr(vecnn, "PAPER", paper)

    def first_job(weights, **options):
        file.write_text(weights)
        with pytest.raises(KeyboardInterrupt) as stop:
            getattr(alveus, verb)(
                method="stopped", cohort=maps_cohort, out=tmp_path, folds=2, jobs=1, **options
            )
        return stop.value.args[0]

    before = first_job("one")
    with pytest.raises(AlveusError, match=r"weights.*--overwrite"):
        first_job("two")
    assert first_job("two", overwrite=True) != before
