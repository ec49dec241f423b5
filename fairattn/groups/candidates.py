"""The last layers among which `fit` and `repair` choose, each with the validation predictions that it is judged by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairattn.groups.heads import gap_head, plain_head, weighted_head
from fairattn.groups.linear import Linear
from fairattn.groups.selection import Scores, choose, group_score, scores
from fairattn.groups.steering import steer
from fairattn.groups.weights import equal_weights

FOLDS = 4


@dataclass(frozen=True, eq=False)
class Candidate:
    head: Linear
    predictions: np.ndarray  # of the validation rows, by a head that was not fitted to them
    is_plain: bool = False  # made for accuracy alone

    @classmethod
    def of(cls, head: Linear, validation: np.ndarray, *, is_plain: bool = False) -> "Candidate":
        return cls(head, head(validation).argmax(1), is_plain)

    def scores(self, labels: np.ndarray, groups: np.ndarray) -> dict[str, float]:
        return scores(self.predictions, labels, groups) | {"group_score": group_score(self.predictions, labels, groups)}


def linear_candidates(
    train: tuple[np.ndarray, np.ndarray],
    validation: tuple[np.ndarray, np.ndarray],
    class_count: int,
    weights: np.ndarray,
    attributes: Sequence[np.ndarray] = (),
) -> dict[str, Candidate]:
    """From features and labels. `weights` and `attributes`, known or guessed, are the training rows'."""
    features, labels = train
    balanced = equal_weights(labels)
    heads = {"plain": plain_head(features, labels, class_count, validation)}
    heads["balanced classes"] = weighted_head(features, labels, balanced, class_count)
    if not np.allclose(weights, balanced):
        heads["weighted groups"] = weighted_head(features, labels, weights, class_count)
    if attributes:
        heads["gap penalty"] = gap_head(features, labels, attributes, class_count)
    return {name: Candidate.of(head, validation[0], is_plain=name == "plain") for name, head in heads.items()}


def steered(
    head: Linear, shortcut: Linear, validation: tuple[np.ndarray, np.ndarray], groups: np.ndarray, seed: int
) -> Candidate:
    """Steered on all validation rows, and judged on each by the steering that the other folds give."""
    features, labels = validation
    logits, cues = head(features), shortcut(features)
    order = np.random.default_rng(seed).permutation(len(labels))
    folds, predictions = np.empty(len(labels), int), logits.argmax(1)
    folds[order[np.argsort(groups[order], kind="stable")]] = np.arange(len(labels)) % FOLDS
    for fold in np.unique(folds):
        if len(np.unique(labels[rest := folds != fold])) > 1:
            steering = steer(logits[rest], cues[rest], labels[rest], groups[rest])
            predictions[~rest] = steering(logits[~rest], cues[~rest]).argmax(1)
    return Candidate(steer(logits, cues, labels, groups).folded(head, shortcut), predictions)


def winner_and_plain(
    candidates: Mapping[str, Candidate], found: Mapping[str, Scores], class_count: int, criterion: str = "group_score"
) -> tuple[str, str]:
    """The best of all by `criterion`, and the most accurate of the plain ones."""
    plain = {name: found[name] for name, candidate in candidates.items() if candidate.is_plain}
    return choose(found, criterion, class_count), choose(plain, "accuracy", class_count)
