"""New last layers for a trained model, from rows that it did not train on, and the choice among them."""

from collections.abc import Mapping, Sequence

import numpy as np

from fairattn.groups.heads import gap_head
from fairattn.groups.linear import Linear
from fairattn.groups.selection import Scores, choose
from fairattn.groups.steering import shortcut_reader, steer

ORIGINAL = "original"
LEAST_GAIN = 0.01  # in the group score; less is not worth a changed model
STEPS_BACK = 20
GAP_STRENGTH = 10

Rows = tuple[np.ndarray, np.ndarray]  # what the last layer reads, and the classes


def mended_heads(
    head: Linear,
    rows: Rows,
    shortcut: np.ndarray,
    groups: np.ndarray,
    attributes: Sequence[np.ndarray] = (),
) -> dict[str, Linear]:
    """`shortcut` is each row's score for each class, and `attributes` are known or guessed."""
    (features, labels), class_count = rows, len(head.bias)
    reader = shortcut_reader(features, shortcut)
    heads = {"steered": steer(head(features), reader(features), labels, groups).folded(head, reader)}
    if attributes:  # a refit by weights alone raised the worst group no further, and widened the gaps
        heads["refitted"] = gap_head(features, labels, attributes, class_count, GAP_STRENGTH)
    return heads


def within_budget(mended: Linear, original: Linear, train: Rows, validation: Rows, most: float) -> Linear:
    """The point nearest `mended`, on the line to `original`, that loses at most `most` of accuracy on either rows."""
    logits = [(mended(features), original(features), labels) for features, labels in (train, validation)]

    def loss(share: float) -> float:
        return max(
            np.mean(old.argmax(1) == labels) - np.mean((share * new + (1 - share) * old).argmax(1) == labels)
            for new, old, labels in logits
        )

    share = next(share for share in np.linspace(1, 0, STEPS_BACK + 1) if loss(share) <= most)
    return Linear(
        share * mended.weight + (1 - share) * original.weight, share * mended.bias + (1 - share) * original.bias
    )


def chosen_name(found: Mapping[str, Scores], class_count: int) -> str:
    best = choose(found, "group_score", class_count)
    return best if found[best]["group_score"] >= found[ORIGINAL]["group_score"] + LEAST_GAIN else ORIGINAL
