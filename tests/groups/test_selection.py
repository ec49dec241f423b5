import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, balanced_accuracy_score, recall_score

from fairattn.groups.description import telling_words
from fairattn.groups.selection import choose, group_score, scores

SHARE = st.integers(0, 16).map(lambda n: n / 16)
RIVALS = st.lists(st.fixed_dictionaries(dict.fromkeys(["accuracy", "balanced_accuracy", "worst"], SHARE)), min_size=1)


def rival(balanced, worst):
    return {"accuracy": balanced, "balanced_accuracy": balanced, "worst": worst}


@pytest.mark.parametrize("seed", range(3))
def test_the_scores_are_those_of_scikit_learn_and_pandas(seed):
    predictions, labels, inferred, true = np.random.default_rng(seed).integers(3, size=(4, 200))
    correct = pd.Series(predictions == labels)
    assert scores(predictions, labels, inferred, true - 1) == pytest.approx(
        {
            "accuracy": accuracy_score(labels, predictions),
            "balanced_accuracy": balanced_accuracy_score(labels, predictions),
            "worst_class": recall_score(labels, predictions, average=None).min(),
            "worst_inferred_group": correct.groupby(inferred).mean().min(),
            "worst_group": correct.groupby(true).mean()[[1, 2]].min(),
        }
    )


def test_the_group_score_is_mostly_the_worst_group_unless_that_is_tiny():
    groups = np.repeat([0, 1, 2, 3], 1000)
    labels, is_right = groups // 2, np.tile(np.arange(1000), 4) < np.array([900, 500, 800, 1000])[groups]
    predictions = np.where(is_right, labels, 1 - labels)
    assert group_score(predictions, labels, groups) == pytest.approx(0.7 * 0.5 + 0.3 * 0.8, abs=1e-3)
    groups[-1], predictions[-1] = 9, 0
    assert group_score(predictions, labels, groups) == pytest.approx(0.7 * 0.5 + 0.3 * (3.2 + 0.9) / 5, abs=2e-3)


@given(RIVALS, st.sampled_from([2, 4]))
def test_the_best_wins_of_those_half_as_far_above_chance_as_the_most_accurate(rivals, classes):
    lead = [found["balanced_accuracy"] - 1 / classes for found in rivals]
    ranked = sorted(range(len(rivals)), key=lambda n: (-rivals[n]["worst"], -rivals[n]["accuracy"], n))
    chosen = choose(dict(enumerate(rivals)), "worst", classes)
    assert chosen == next(n for n in ranked if lead[n] >= max(lead) / 2 or lead[n] == max(lead))
    assert lead[chosen] > 0 or max(lead) <= 0


def test_a_coin_loses_although_its_worst_group_is_best():
    assert choose({"coin": rival(0.5, 0.5), "biased": rival(0.9, 0.2)}, "worst", 2) == "biased"
    assert choose({"fair": rival(0.75, 0.7), "biased": rival(0.9, 0.2)}, "worst", 2) == "fair"


def test_earlier_checkpoints_raise_the_floor_and_stored_scores_may_lack_balanced_accuracy():
    rivals = {"kept": rival(0.7, 0.3), "new": rival(0.62, 0.6)}
    assert (choose(rivals, "worst", 2), choose(rivals, "worst", 2, [rival(0.99, 0)])) == ("new", "kept")
    assert choose({0: {"accuracy": 0.5, "worst": 0.5}, 1: {"accuracy": 0.9, "worst": 0.2}}, "worst", 2) == 1


def test_what_sets_a_group_apart():
    assert telling_words(["The film is NEVER so good"] * 30, ["the film is good"] * 30) == ["never"]
