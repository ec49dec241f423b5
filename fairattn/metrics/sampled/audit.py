"""The part of an audit that compares groups, as estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from fairattn.metrics.intervals import Estimate, root_mean_square
from fairattn.metrics.results import Bounded, Cell, ClassGap, Group
from fairattn.metrics.rows import Rows
from fairattn.metrics.sampled import bounds
from fairattn.metrics.sampled.bounds import Largest
from fairattn.metrics.sampled.estimates import GAPS, WORST_GROUP, Estimates
from fairattn.metrics.sampled.outcomes import lifts_of

_RATES = ("selection_rate", "true_positive_rate", "false_positive_rate", "precision", "base_rate")


def lifts_in(rows: Rows) -> np.ndarray | None:
    """Where both models give every row a probability of one of two classes."""
    scores = [side.scores for side in (rows.model, rows.against) if side is not None and side.scores is not None]
    if len(scores) < 2 or len(rows.classes) > 2 or not ((np.array(scores) >= 0) & (np.array(scores) <= 1)).all():
        return None
    return lifts_of(rows.labels, *(np.where(rows.labels == rows.positive, each, 1 - each) for each in scores))


def estimated_fields(estimates: Estimates, model: int, names: Sequence[str], classes: Sequence[Any]) -> dict[str, Any]:
    """By the fields of `Audit`. Its `intervals` are only those of these figures."""
    class_gaps = tuple(_class_gaps(estimates, model, names, classes))
    figures = {name: estimates.figure(name, model) for name in (WORST_GROUP, *GAPS)}
    figures["tpr_gap_rms"] = root_mean_square([(each.gap, *each.interval) for each in class_gaps])
    figures["selection_rate_ratio"] = _selection_ratio(estimates, model)
    return {name: figure and figure.value for name, figure in figures.items()} | {
        "intervals": {name: figure and figure.interval for name, figure in figures.items()},
        "groups": tuple(_groups(estimates, model, names, classes)),
        "tpr_gaps": class_gaps,
        "annotated_rows": int((estimates.answers.groups >= 0).sum()),
        "is_estimated": True,
    }


def estimated_differences(estimates: Estimates) -> dict[str, Bounded | None]:
    """The first model's figures minus the second's."""
    is_one_model = np.array_equal(*estimates.outcomes.predictions)
    gains = {WORST_GROUP: estimates.gain(WORST_GROUP, 0, 1)} | {name: estimates.gain(name, 1, 0) for name in GAPS}
    gains = {name: Estimate(0.0, 0.0, 0.0) if gain and is_one_model else gain for name, gain in gains.items()}
    return {name: (gain.value, *gain.interval) if gain else None for name, gain in gains.items()}


def _groups(estimates: Estimates, model: int, names: Sequence[str], classes: Sequence[Any]) -> Iterator[Group]:
    shown = ("accuracy", *(() if estimates.outcomes.positive is None else _RATES))
    rates = {name: estimates.each_rate(name, model) for name in shown}
    cells, sizes = estimates.each_rate("cells", model), estimates.rates("cells", [model]).counts[..., 0].sum(0)
    rated = classes if estimates.outcomes.positive is None else [classes[estimates.outcomes.positive]]
    precisions = [each and astuple(each) for each in estimates.each_rate("precision", model)]
    highest = max((rate.value for rate in rates.get("selection_rate", ()) if rate), default=0)
    for group in np.flatnonzero(sizes.sum(1)).tolist():
        figures, fields = {name: column[group] for name, column in rates.items()}, dict[str, Any]()
        if selected := figures.get("selection_rate"):
            found = figures["true_positive_rate"]
            figures["false_negative_rate"] = found and Estimate(1 - found.value, 1 - found.high, 1 - found.low)
            fields["positive_rate"] = selected.value
            fields["selection_rate_ratio"] = selected.value / highest if highest else None
        by_class = zip(classes, sizes[group], cells[group * len(classes) :], strict=False)
        precise = dict(zip(rated, precisions[group * len(rated) :], strict=False))
        fields["classes"] = tuple(
            Cell(name, _rows(n), rate.value, rate.interval, precise.get(name)) for name, n, rate in by_class if rate
        )
        fields["intervals"] = {name: figure and figure.interval for name, figure in figures.items()}
        fields |= {name: figure and figure.value for name, figure in figures.items()}
        yield Group(names[group], _rows(sizes[group].sum()), **fields)


def _rows(estimate: float) -> int:
    return max(1, round(float(estimate)))


def _class_gaps(estimates: Estimates, model: int, names: Sequence[str], classes: Sequence[Any]) -> Iterator[ClassGap]:
    """With intervals that hold all at once."""
    rates = estimates.rates("cells", [model]).values
    for place, label in enumerate(classes):
        widest = Largest.widest_gap(rates[:, :, [place]])
        if gap := bounds.gap(widest, estimates.tail / len(classes)):
            yield ClassGap(label, gap.value, gap.interval, *(names[group] for group in widest.leaders[:, 0]))


def _selection_ratio(estimates: Estimates, model: int) -> Estimate | None:
    """The lowest rate over the highest, within the limits that hold for all groups at once."""
    if estimates.outcomes.positive is None:
        return None
    limits = [astuple(rate) for rate in estimates.each_rate("selection_rate", model, estimates.group_count) if rate]
    if len(limits) < 2 or not max(limits)[0]:
        return None
    values, lows, highs = zip(*limits, strict=True)
    most = min(highs) / max(lows) if max(lows) > min(highs) else 1.0
    return Estimate(min(values) / max(values), min(lows) / max(highs), most)
