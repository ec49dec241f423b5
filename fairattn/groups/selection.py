"""The one rule by which checkpoints, grid trials and candidates are chosen, and the validation scores it reads."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from fairattn.groups.weights import GroupRates

FLOOR_SHARE = 0.5
WORST_SHARE = 0.7
NEAR_CHANCE = 0.2  # of the way from chance to no errors

Name = TypeVar("Name")
Scores = Mapping[str, float]


def _accuracies(correct: np.ndarray, cells: np.ndarray) -> np.ndarray:
    known = cells >= 0
    _, places, sizes = np.unique(cells[known], return_inverse=True, return_counts=True)  # crossed ids can be huge
    return np.bincount(places, correct[known]) / sizes


def scores(
    predictions: np.ndarray, labels: np.ndarray, inferred: np.ndarray | None = None, true: np.ndarray | None = None
) -> dict[str, float]:
    """Accuracy, balanced accuracy (the mean over classes), and the worst of the classes and of any groups."""
    correct = predictions == labels
    partitions = {"worst_class": labels, "worst_inferred_group": inferred, "worst_group": true}
    worst = {name: float(_accuracies(correct, cells).min()) for name, cells in partitions.items() if cells is not None}
    return {"accuracy": float(correct.mean()), "balanced_accuracy": float(_accuracies(correct, labels).mean()), **worst}


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """How often a row of class 1 scores above one of class 0. Rows of -1 are left out."""
    negatives, positives = np.sort(scores[labels == 0]), scores[labels == 1]
    below = sum(negatives.searchsorted(positives, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(negatives) * len(positives))) if len(negatives) and len(positives) else 0.5


def label_scores(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Of a multi-label model: its accuracy on all known labels, and their mean AUC."""
    accuracy = float(((logits > 0) == labels)[labels >= 0].mean())
    return {"accuracy": accuracy, "auc": float(np.mean(list(map(auc, logits.T, labels.T))))}


def worst_and_mean(rates: np.ndarray) -> float:
    """0.7 x the worst group's accuracy + 0.3 x the mean group's, which is steadier than the worst alone."""
    return float(WORST_SHARE * rates.min() + (1 - WORST_SHARE) * rates.mean())


def group_score(predictions: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    return worst_and_mean(GroupRates(groups, labels)(predictions == labels))


def near_chance(balanced_accuracy: float, class_count: int) -> str | None:
    """A sentence that says so, if the model is."""
    chance = 1 / class_count
    if balanced_accuracy >= chance + NEAR_CHANCE * (1 - chance):
        return None
    return (
        f"The model is near chance: on validation it gets {balanced_accuracy:.0%} of the mean class right, where "
        f"guessing gets {chance:.0%}."
    )


def choose(rivals: Mapping[Name, Scores], criterion: str, class_count: int, earlier: Iterable[Scores] = ()) -> Name:
    """The best by `criterion`, which must be measured on the same groups for all. Ties go by accuracy, then order.

    Among K classes, a rival needs a balanced accuracy of 1/K + (best - 1/K) / 2, where `best` is the highest one here
    or `earlier`. Else a model that guesses could win by its worst group, the criterion of Sagawa et al. (2020).
    """
    # A caller need not measure the balanced accuracy.
    balanced = [each.get("balanced_accuracy", each.get("accuracy", 0.0)) for each in [*rivals.values(), *earlier]]
    chance = 1 / class_count
    floor = min(chance + FLOOR_SHARE * (max(balanced) - chance), max(balanced[: len(rivals)]))
    eligible = [name for n, name in enumerate(rivals) if criterion == "accuracy" or balanced[n] >= floor]
    return max(eligible, key=lambda name: (rivals[name][criterion], rivals[name].get("accuracy", 0.0)))
