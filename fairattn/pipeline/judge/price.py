"""The correction's own price: what the candidate loses to the plain model at the same threshold. It needs no groups."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from fairattn.metrics.auc import area, area_difference
from fairattn.metrics.uncertainty.dependence import Dependence
from fairattn.pipeline.judge.comparison import TestRows

_PAIR = ("candidate", "matched")
_TINY = 1e-300


def price_of(
    rows: TestRows, predictions: Mapping[str, np.ndarray], probabilities: Mapping[str, np.ndarray] | None
) -> dict[str, Any]:
    """The verdict's `price`, which is above 0 for a loss, and the `auc` and `misses` of the two models."""
    accuracy = {role: float((predictions[role] == rows.labels).mean()) for role in _PAIR}
    auc = None if probabilities is None else _areas(rows, predictions, probabilities)
    price = {
        "accuracy": accuracy["matched"] - accuracy["candidate"],
        "auc": auc["matched"] - auc["candidate"] if auc else None,
    }
    return {"price": price, "auc": auc, "misses": misses_of(_classes_to_show(rows, predictions), rows, predictions)}


def _areas(
    rows: TestRows, predictions: Mapping[str, np.ndarray], probabilities: Mapping[str, np.ndarray]
) -> dict[str, Any] | None:
    """Of more than two classes it is the mean over each class against the rest, and the loss has no interval."""
    present = np.unique(rows.labels)
    if len(present) < 2:
        return None
    if rows.class_count > 2:
        means = {role: fmean(_area(probabilities[role][:, n], rows.labels == n) for n in present) for role in _PAIR}
        return means | {"loss_interval": None}
    # Log odds keep the order of rows whose larger probability has rounded to 1.
    scores = {role: np.diff(np.log(probabilities[role].astype(float).clip(_TINY)))[:, 0] for role in _PAIR}
    answers = [predictions[role] for role in _PAIR]
    worth = Dependence.of(rows.units, rows.labels, [np.zeros_like(rows.labels)], answers).overall_worth
    loss = area_difference(rows.labels == 1, scores["matched"], scores["candidate"], worth)
    areas = {role: _area(scores[role], rows.labels == 1) for role in _PAIR}
    return areas | {"loss_interval": list(loss.interval) if loss else None}


def _area(scores: np.ndarray, is_positive: np.ndarray) -> float:
    measured = area(np.sort(scores[is_positive]), np.sort(scores[~is_positive]))
    assert measured is not None
    return measured.value


def misses_of(
    classes: Sequence[int], rows: TestRows, predictions: Mapping[str, np.ndarray], roles: Sequence[str] = _PAIR
) -> list[dict[str, Any]]:
    def entry(code: int) -> dict[str, Any]:
        members = rows.labels == code
        missed = {role: int((predictions[role][members] != code).sum()) for role in roles}
        return {"class": rows.class_name(code), "rows": int(members.sum()), **missed}

    return list(map(entry, classes))


def _classes_to_show(rows: TestRows, predictions: Mapping[str, np.ndarray]) -> list[int]:
    """Two: the positive one, if there is one, and then those on which the candidate loses most."""
    sizes = np.bincount(rows.labels, minlength=rows.class_count)
    missed = {role: np.bincount(rows.labels[predictions[role] != rows.labels], minlength=len(sizes)) for role in _PAIR}
    added = missed["candidate"] - missed["matched"]
    present = np.flatnonzero(sizes).tolist()
    return sorted(present, key=lambda code: (code != rows.positive, -added[code], sizes[code]))[:2]
