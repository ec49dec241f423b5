"""Auditing a split's probabilities under the classes' and groups' own names, with and without rows that look seen."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data.splits.parts import Split, Splits
from fairattn.data.values import as_number
from fairattn.groups.targets import Target, targets_in
from fairattn.metrics.audit import audit_quietly
from fairattn.metrics.results import Audit
from fairattn.metrics.sampled.outcomes import Sample

_NOTABLE = 0.01  # a smaller difference between the two ways is not said
_FIGURES = {"accuracy": "accuracy", "worst_group_accuracy": "worst group's accuracy"}


def class_values(classes: Sequence[str]) -> list[Any]:
    """As an audit names them."""
    numbers = list(map(as_number, classes))
    return numbers if all(isinstance(number, int) for number in numbers) else list(classes)


def of_classes(probabilities: np.ndarray, target: Target) -> np.ndarray:
    """A label has two: without it, and with it."""
    if target.label is None:
        return probabilities
    return np.c_[1 - probabilities[:, target.label], probabilities[:, target.label]]


def audit_targets(
    split: Split,
    probabilities: np.ndarray,
    classes: Sequence[str],
    positive: str | None,
    *,
    with_scores: bool = False,
    others: np.ndarray | None = None,
    sample: Sample | None = None,
) -> dict[str | None, Audit]:
    """By label, or under None for a row's one class. A label that no row has is left out.

    Labels always get the figures of scores, and two classes `with_scores`. `others` are a second model's probabilities.
    """
    audits, is_several = {}, split.labels.ndim == 2
    names = np.array([0, 1] if is_several else class_values(classes), dtype=object)
    flagged = 1 if is_several else None if positive is None else list(classes).index(positive)
    has_scores = (is_several or with_scores) and flagged is not None and len(names) == 2
    for target in targets_in(split.labels):
        known, part = target.rows(split.labels), split if target.label is None else split.of_label(target.label)
        if not len(part):
            continue
        mine, against = of_classes(probabilities, target)[known], None
        if others is not None:
            theirs = of_classes(others, target)[known]
            # The scores of a model that is sure of every row would be read as classes.
            against = theirs[:, flagged] if has_scores and (theirs[:, flagged] % 1).any() else names[theirs.argmax(1)]
        audits[None if target.label is None else classes[target.label]] = audit_quietly(
            names[part.labels],
            names[mine.argmax(1)],
            sensitive=part.sensitive or None,
            positive=None if flagged is None else names[flagged],
            scores=mine[:, flagged] if has_scores else None,
            against=against,
            known_classes=names,
            units=part.units,
            sample=sample and sample.on(known),
        )
    return audits


def audit_model(
    split: Split, probabilities: np.ndarray, classes: Sequence[str], positive: str | None
) -> dict[str, Any]:
    """As it is stored. Of several labels, there is an audit for each under `labels`."""
    audits = {name: each.to_dict() for name, each in audit_targets(split, probabilities, classes, positive).items()}
    absent = [f"No row has the label {name!r}." for name in classes if name not in audits]
    return audits.get(None) or {"n": len(split), "labels": audits, "warnings": absent}


def are_lookalikes(splits: Splits) -> np.ndarray:
    """For each test row, whether a training or validation row looks like it."""
    train, validation, test = (split.families for _, split in splits.items())
    if train is None or validation is None or test is None:
        return np.zeros(len(splits.test), bool)
    return np.isin(test, np.r_[train, validation])


def lookalike_warnings(splits: Splits, probabilities: np.ndarray, model: str = "model") -> list[str]:
    return both_ways(splits.test, are_lookalikes(splits), probabilities, splits.classes, splits.positive, model)


def both_ways(
    rows: Split,
    is_alike: np.ndarray,
    probabilities: np.ndarray,
    classes: Sequence[str],
    positive: str | None,
    model: str = "model",
) -> list[str]:
    """A warning, unless the figures are the same without the rows that look like the model's own."""
    if not is_alike.any():
        return []
    start = (
        f"{is_alike.sum():,} of the {len(rows):,} test rows look like rows that the model was trained or chosen on, as "
        "those of one template do. They count, which is right if new rows will too."
    )
    fix = "If they are copies, name a column that says of what with data.split_by."
    if is_alike.all():
        return [f"{start} The figures say nothing of other inputs. {fix}"]
    others = np.flatnonzero(~is_alike)
    whole = _figures(audit_targets(rows, probabilities, classes, positive).values())
    apart = _figures(audit_targets(rows.select(others), probabilities[others], classes, positive).values())
    names = [name for name in whole if name in apart]
    if all(abs(whole[name] - apart[name]) < _NOTABLE for name in names):
        return []
    figures = " and ".join(f"the {_FIGURES[name]} is {apart[name]:.1%} in place of {whole[name]:.1%}" for name in names)
    return [f"{start} For the {model} on the other {len(others):,} rows, {figures}. {fix}"]


def _figures(audits: Iterable[Audit]) -> dict[str, float]:
    """Of several labels, their means."""
    means = pd.DataFrame([{name: getattr(each, name) for name in _FIGURES} for each in audits], dtype=float).mean()
    return means.dropna().to_dict()
