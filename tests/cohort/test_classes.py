import pytest

from alveus.cohort.classes import choose_classes
from alveus.runtime.errors import AlveusError


@pytest.mark.parametrize(
    "ordered",
    [
        ("CN", "MCI", "AD"),
        ("non-AD", "AD"),
        ("NonDemented", "VeryMildDemented", "Mild_Demented", "Moderate Dementia"),
        ("HC", "FTD", "Alzheimer's disease"),
        ("sMCI", "pMCI"),
        ("0", "0.5", "2", "10"),
    ],
)
def test_classes_sort_by_severity(ordered):
    assert choose_classes([*ordered[::-1], ""], None).names == ordered


def test_spellings_and_synonyms_are_one_class():
    classes = choose_classes(["AD", "NC", "ad ", "Control"], None)
    assert classes.names == ("NC", "AD")
    assert [classes.of(label) for label in ("cn", " Ad", "MCI", "")] == ["NC", "AD", "", ""]


def test_classes_can_be_picked_ordered_and_merged():
    classes = choose_classes(["AD", "MCI", "CN", "FTD"], "cn, impaired=MCI+AD")
    assert [classes.of(label) for label in ("CN", "MCI", "AD", "FTD")] == ["cn", "impaired", "impaired", ""]
    assert choose_classes(["A+", "A-"], ["A-", "A+"]).of("a+") == "A+"


def test_early_and_late_mci_count_as_mci_unless_they_are_named():
    labels = ["CN", "EMCI", "LMCI", "MCI", "SMC"]
    assert choose_classes(labels, None).members == {"CN": ("CN", "SMC"), "MCI": ("MCI", "EMCI", "LMCI")}
    assert choose_classes(labels[:3], None).names == ("CN", "MCI")
    assert choose_classes(labels[1:3], None).names == ("EMCI", "LMCI")
    assert choose_classes(labels[:3], "CN,MCI").of("LMCI") == "MCI"
    assert [choose_classes(labels, "EMCI,LMCI").of(label) for label in labels] == ["", "EMCI", "LMCI", "", ""]


@pytest.mark.parametrize(
    ("wanted", "cause"), [("CN,XY", "'XY'.*CN, AD"), ("CN,AD,x=AD", "twice"), ("CN,", "''")]
)
def test_a_wrong_list_is_refused(wanted, cause):
    with pytest.raises(AlveusError, match=cause):
        choose_classes(["CN", "AD"], wanted)
