import pytest

import alveus
from alveus.methods.method import Task
from alveus.methods.registry import check_methods, choose_methods, find_method
from alveus.runtime.errors import AlveusError


def choose(changes, epochs=None):
    return choose_methods(["repbotnet-cesa", "vecnn"], ["linear"], "default", changes, epochs)


def test_changes_reach_the_methods_asked_for_and_spare_the_baselines():
    chosen = choose({"minimum-quality": "5", "vecnn:learning_rate": "0.5"}, epochs=3)
    assert [method.minimum_quality for method in chosen.values()] == [5, 5, 0]
    assert chosen["vecnn"].recipe.learning_rate == 0.5 != chosen["repbotnet-cesa"].recipe.learning_rate
    assert chosen["vecnn"].recipe.epochs == chosen["repbotnet-cesa"].recipe.epochs == 3


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"epoch": "3"}, "epoch is no setting"),
        ({"batch": "many"}, "cannot be 'many'"),
        ({"batch": "0"}, "batch"),
    ],
)
def test_a_wrong_setting_is_refused(changes, words):
    with pytest.raises(AlveusError, match=words):
        choose(changes)


def test_a_misspelt_method_gets_a_suggestion():
    with pytest.raises(AlveusError, match="Did you mean linear"):
        find_method("lineer")


def test_a_volume_method_refuses_pictures():
    with pytest.raises(AlveusError, match="2D images"):
        check_methods({"vecnn": find_method("vecnn")}, Task(("CN", "AD"), "image"))


def test_methods_is_a_verb_in_python_too():
    assert "image" in alveus.methods().set_index("method").loc["linear", "takes"]
