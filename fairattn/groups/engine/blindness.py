"""The last layer nearest to a trained one that inserted words hardly move."""

from dataclasses import dataclass

import numpy as np

from fairattn.groups.linear import Linear
from fairattn.groups.operations import charge_product

STRENGTHS = (4, 1, 0.25, 0.05, 0)  # the first that the budget allows is taken
KEPT_WEIGHT = 1.0  # of the rows whose scores are to be kept, against all rows
_RIDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Insertions:
    """All are of what the last layer reads."""

    changes: np.ndarray  # that a word makes, a row for each
    rows: np.ndarray  # real ones
    kept: np.ndarray  # real rows that hold such a word and are rightly flagged, which blindness would miss first


def blinded(head: Linear, insertions: Insertions, strength: float) -> Linear:
    """Minimises the mean squared change in real rows' logits + strength x the mean squared effect of a word."""
    if not strength:
        return head
    centre = insertions.rows.mean(0, dtype=float)

    def squares(values: np.ndarray) -> np.ndarray:
        charge_product(*values.shape, values.shape[1])
        return values.T @ values / max(1, len(values))

    real = squares(insertions.rows - centre) + KEPT_WEIGHT * squares(insertions.kept - centre)
    real += _RIDGE * (np.trace(real) / len(real) or 1) * np.eye(len(real))
    weight = np.linalg.solve(real + strength * squares(insertions.changes.astype(float)), real @ head.weight.T).T
    return Linear(weight, head.bias + (head.weight - weight) @ centre)
