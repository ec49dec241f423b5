"""Making any linear map of a last layer's inputs blind to some words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairattn.groups.linear import Linear
from fairattn.groups.operations import charge_product

STRENGTHS = (8, 2, 0.5, 0.1)  # the first that the budget allows is taken
KEPT_WEIGHT = 1  # of the rows whose scores are to be kept, against all rows
_RIDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Insertions:
    """All are of what the last layer reads."""

    changes: np.ndarray  # that a word makes where it is put into a text, a row for each
    rows: np.ndarray  # real ones
    kept: np.ndarray  # real rows that hold such a word and are not harmless, which blindness would miss first

    def blindings(self) -> Iterator[tuple[float, Linear]]:
        """For each strength, the map to put before a layer.

        The layer then minimises its mean squared change on real rows + strength x a word's mean squared effect.
        """
        centre, changes = self.rows.mean(0, dtype=float), _mean_squares(self.changes.astype(float))
        real = _mean_squares(self.rows - centre) + KEPT_WEIGHT * _mean_squares(self.kept - centre)
        real += _RIDGE * (np.trace(real) / len(real) or 1) * np.eye(len(real))
        for strength in STRENGTHS:
            charge_product(*real.shape, len(real))
            weight = np.linalg.solve(real + strength * changes, real).T
            yield strength, Linear(weight, centre - weight @ centre)


def _mean_squares(values: np.ndarray) -> np.ndarray:
    charge_product(*values.shape, values.shape[1])
    return values.T @ values / max(1, len(values))
