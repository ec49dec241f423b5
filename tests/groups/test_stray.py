"""A few rows of a stray class cost the others at most 2 points."""

import numpy as np
import pytest

from fairattn import FairattnWarning, FairClassifier
from tests.groups.planted import planted, some

pytestmark = pytest.mark.filterwarnings("ignore::fairattn.FairattnWarning")
TASKS = {
    "plain": {"link": 0.5, "shortcut": 0, "core": 1.4, "width": 12},
    "shortcut": {"link": 0.9, "width": 12},
    "five classes": {"link": 0.9, "classes": 5, "core": 1.0, "width": 12},
}


def with_strays(kind, task, count=1500, share=0.02, seed=0):
    x, y, _ = planted(count, seed, **TASKS[task])
    others, classes, _ = planted(count, seed + 50, **TASKS[task])
    ranks = {
        "at random": np.arange(count),
        "in between": np.argsort(abs(others[:, 0])),
        "a typing error": np.argsort(classes, kind="stable"),
    }
    more = others[ranks.get(kind, np.arange(count))[: round(share * count)]]
    names = y.max() + 1 + np.arange(len(more)) % (2 if kind == "two of them" else 1)
    return (x, y), (np.vstack([x, more]), np.append(y, names))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("kind", ["at random", "in between", "a typing error", "two of them"])
def test_the_others_accuracy_moves_by_at_most_two_points(kind, task):
    new, truth, _ = planted(20_000, 99, **TASKS[task])
    before, after = (FairClassifier().fit(*rows).score(new, truth) for rows in with_strays(kind, task))
    assert after == pytest.approx(before, abs=0.02)


def test_that_holds_with_group_labels_and_for_a_larger_class_that_nothing_shows():
    new, truth, _ = planted(20_000, 99, **TASKS["shortcut"])
    attribute = planted(1500, 0, **TASKS["shortcut"])[2]
    scores = [
        FairClassifier().fit(x, y, some(np.resize(attribute, len(y)), 100)).score(new, truth)
        for x, y in with_strays("at random", "shortcut", share=0.1)
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.02)


def test_it_is_named_keeps_the_budget_and_is_calibrated_at_the_natural_point():
    (x, y), (new, truth) = (with_strays("in between", "plain", 3000, seed=seed)[1] for seed in (0, 1))
    names = np.array(["bad", "good", "unsure"])
    with pytest.warns(FairattnWarning, match="The class 'unsure' is small.*positive="):
        natural = FairClassifier(operating_point="natural").fit(x, names[y])
    np.testing.assert_allclose(natural.predict_proba(new).mean(0), np.bincount(truth) / len(truth), atol=0.015)
    assert natural.predict_proba(new)[:, 2].mean() == pytest.approx(0.02, abs=0.004)
    held = FairClassifier(max_accuracy_loss=0.005).fit(x, y)
    assert held.score(new, truth) > natural.score(new, names[truth]) - 0.01


def test_a_small_class_is_still_found_where_it_shows_or_is_the_positive_one():
    def drawn(count, seed, distance):
        x, y, _ = planted(count, seed, **TASKS["plain"])
        y[: count // 50] = 2
        x[y == 2, 3] += distance
        return x, y

    def recall(distance, **options):
        (x, y), (new, truth) = drawn(3000, 0, distance), drawn(20_000, 1, distance)
        return (FairClassifier(**options).fit(x, y).predict(new[truth == 2]) == 2).mean()

    assert recall(6) > 0.9
    assert 0.3 < recall(2.5) < 0.7 < recall(2.5, positive=2)
