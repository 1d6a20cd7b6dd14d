import json
import re
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pandas as pd
import pytest

import alveus
from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.methods import vecnn
from alveus.methods.experiments import Experiment, Protocol
from alveus.methods.linear import Linear
from alveus.methods.registry import find_method, find_paper, variants
from alveus.methods.settings import has_setting
from alveus.networks.repbotnet import DEPTHS
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError

QUICK = {"jobs": 1, "folds": 2, "epochs": 1}
TINY = {"repbotnet-cesa": {"spacing": 12, "width": 2}, "vecnn": {"size": 16, "width": 2, "depths": "1,1,1,1"}}


def read(path):
    return pd.read_csv(path, sep="\t")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Four people in each of ADNI's four classes, and repeat scans of some."""
    folder = tmp_path_factory.mktemp("four")
    people = {"CN": 4, "MCI": 8, "AD": 4}
    table = read(path := write_synthetic_cohort(folder, people, spacing=4, modality="GM", compute=Compute(1)))
    early = table["subject"].isin(table["subject"][table["label"] == "MCI"].unique()[::2])
    table["label"] = table["label"].replace("MCI", "LMCI").mask(early, "EMCI")
    table.to_csv(path, sep="\t", index=False)
    return path


@pytest.fixture
def paper(monkeypatch):
    """Give `vecnn` a paper of other experiments, on a method that is fitted at once."""

    def install(*experiments, **protocol):
        split = Protocol(**{"unit": "scan", "folds": 2, "validation": 0.3} | protocol)
        rows = experiments or (Experiment("only", "main", "linear", {"spacing": 8}, {"accuracy": 99}),)
        monkeypatch.setattr(
            vecnn, "PAPER", replace(vecnn.PAPER, classes="CN,AD", protocol=split, experiments=rows)
        )

    return install


@pytest.mark.parametrize("method", TINY)
def test_every_row_of_a_paper_runs(method, cohort, tmp_path, monkeypatch):
    for layers in DEPTHS:  # the contract test has the true depths
        monkeypatch.setitem(DEPTHS, layers, (1, 1, layers // 50, 1))
    result = alveus.reproduce(method, cohort, tmp_path, set=TINY[method], **QUICK)
    table, page = result.table, result.report.read_text()
    assert list(table["row"]) == [row.name for row in find_paper(method).experiments]
    assert (
        table[["paper_split_accuracy", "by_person_accuracy"]].notna().all(axis=None) and result.failed.empty
    )
    assert table["leaky"].any() == ("The middle column is leaky" in page) == (method == "repbotnet-cesa")
    assert ("Time for one prediction" in page) == (method == "repbotnet-cesa")
    assert "<b>1 epoch</b>" in page and "Synthetic data" in page
    assert not [*tmp_path.rglob("*.pt"), *tmp_path.rglob("classifier*"), *tmp_path.rglob("model*")]


def test_every_papers_rows_name_methods_and_settings_that_exist():
    papers = {find_paper(name).title: find_paper(name) for name, variant in variants() if variant.paper}
    for each in papers.values():
        names = [row.name for row in each.experiments]
        assert len(set(names)) == len(names)
        for row in each.experiments:
            assert all(has_setting(find_method(row.method, "paper"), key) for key in row.changes)
            assert row.shares_parts_with in ("", *names)


def test_people_cross_sides_under_the_papers_split_alone(paper, maps_cohort, tmp_path):
    paper()
    alveus.reproduce("vecnn", maps_cohort, tmp_path, jobs=1)
    for split, leaky in (("paper-split", True), ("by-person", False)):
        predictions = read(tmp_path / "only" / split / "predictions.tsv")
        assert len(predictions) == 20 and predictions["subject"].nunique() == 16
        assert (predictions.groupby("subject")["fold"].nunique().max() > 1) == leaky
        assert json.loads((tmp_path / "only" / split / "metrics.json").read_text())["leaky"] == leaky


def test_a_single_test_set_has_the_papers_share(paper, maps_cohort, tmp_path):
    paper(folds=0, test=0.25)
    alveus.reproduce("vecnn", maps_cohort, tmp_path, jobs=1, split="person")
    assert read(tmp_path / "only/by-person/predictions.tsv")["subject"].nunique() == 4
    assert not (tmp_path / "only/paper-split").exists()


def test_rows_add_up_nothing_is_fitted_twice_and_other_settings_are_refused(
    paper, maps_cohort, tmp_path, monkeypatch
):
    paper(*(Experiment(f"mm{size}", "main", "linear", {"spacing": size}) for size in (8, 12)), unit="person")
    fits, fit = [], Linear.fit
    monkeypatch.setattr(Linear, "fit", lambda self, *more: fits.append(self.spacing) or fit(self, *more))
    for rows in ("mm12", "mm8", "main"):
        table = alveus.reproduce("vecnn", maps_cohort, tmp_path, rows=rows, jobs=1).table
        assert len(table) == (1 if rows == "mm12" else 2)
    assert fits == [12, 12, 8, 8]

    with pytest.raises(AlveusError, match="--overwrite"):
        alveus.reproduce("vecnn", maps_cohort, tmp_path, seed=1, jobs=1)
    alveus.reproduce("vecnn", maps_cohort, tmp_path, rows="mm8", seed=1, overwrite=True, jobs=1)
    assert not (tmp_path / "mm12").exists()
    with pytest.raises(AlveusError, match="Its rows are mm8, mm12"):
        alveus.reproduce("vecnn", maps_cohort, tmp_path, rows="mm9")


def test_rows_that_share_parts_get_one_folder_for_each_fold(paper, maps_cohort, tmp_path, monkeypatch):
    shared = [
        Experiment(name, "main", "linear", {"spacing": 8}, shares_parts_with="a" * (name == "b"))
        for name in "abc"
    ]
    paper(*shared, unit="person")
    folders, fit = [], Linear.fit
    monkeypatch.setattr(Linear, "fit", lambda *all: folders.append(all[-1].part("x").folder) or fit(*all))
    alveus.reproduce("vecnn", maps_cohort, tmp_path, jobs=1)
    assert folders[:2] == folders[2:4] and len(set(folders)) == 4


def test_a_row_that_cannot_run_says_why_and_the_rest_go_on(paper, maps_cohort, tmp_path):
    needs = {
        "labels CN, MCI": {"classes": "CN,MCI"},
        "pairs": {"needs_pairs": True},
        "--test": {"other_cohort": True},
        "": {},
    }
    paper(
        *(
            Experiment(f"r{n}", "main", "linear", {"spacing": 8}, **need)
            for n, need in enumerate(needs.values())
        )
    )
    table = alveus.reproduce("vecnn", maps_cohort, tmp_path / "some", folds=9, jobs=1, rows="r3").table
    assert table["paper_split_auc"][0] > 0.8 and "too few for 9 folds" in table["not_run"][0]
    table = alveus.reproduce("vecnn", maps_cohort, tmp_path / "all", jobs=1).table
    assert all(words in reason for words, reason in zip(needs, table["not_run"], strict=True))
    assert list(table["by_person_auc"].notna()) == [False, False, False, True]
    with pytest.raises(AlveusError, match=r"No experiment can run.*pairs"):
        alveus.reproduce("vecnn", maps_cohort, tmp_path / "none", rows="r1", jobs=1)


def test_a_second_cohort_is_tested_without_the_people_of_the_first(paper, maps_cohort, tmp_path):
    paper(Experiment("away", "main", "linear", {"spacing": 8}, other_cohort=True))
    table = read(maps_cohort)
    table["path"] = [maps_cohort.parent / path for path in table["path"]]
    people = table["subject"].unique()
    table[table["subject"].isin(people[:12])].to_csv(tmp_path / "first.tsv", sep="\t", index=False)
    second = table[table["subject"].isin(people[10:])].assign(subject="other-" + table["subject"])
    second.to_csv(tmp_path / "second.tsv", sep="\t", index=False)
    alveus.reproduce("vecnn", tmp_path / "first.tsv", tmp_path / "out", test=tmp_path / "second.tsv", jobs=1)
    assert set(read(tmp_path / "out/away/by-person/predictions.tsv")["subject"]) == {
        f"other-{p}" for p in people[12:]
    }


def test_the_estimate_scales_two_steps_by_the_scans_and_epochs(maps_cohort, tmp_path, monkeypatch, capsys):
    """A step of four scans seems to take ten minutes, and each fold trains on about seven."""

    def stop(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(
        "alveus.training.rehearsal.time", SimpleNamespace(perf_counter=count(0, 600).__next__)
    )
    monkeypatch.setattr("alveus.workflows.reproduce.cross_validate", stop)
    options = QUICK | {"epochs": 100, "set": TINY["vecnn"], "precision": "bf16"}
    with pytest.raises(KeyboardInterrupt):
        alveus.reproduce("vecnn", maps_cohort, tmp_path, rows="vecnn", **options)
    assert re.search(r"vecnn: 2 to train, about [34] days", capsys.readouterr().err)
