"""The part of an audit that compares groups, as estimates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from fairattn.metrics.comparison import Comparison, between_groups
from fairattn.metrics.figures import GAPS, WORST_GROUP
from fairattn.metrics.intervals import Estimate
from fairattn.metrics.results import Bounded, ClassGap, bounded
from fairattn.metrics.sampled.estimates import Estimates, Largest

_RATES = ("selection_rate", "true_positive_rate", "false_positive_rate", "precision", "base_rate")


def estimated_fields(
    estimates: Estimates, model: int, names: Sequence[str], classes: Sequence[Any], overall: Mapping[str, Any]
) -> dict[str, Any]:
    """The fields of `Audit` that take the place of those in `overall`, an audit without groups."""
    positive, sizes = estimates.outcomes.positive, estimates.rates("cells", [model]).counts[..., 0].sum(0)
    figures = {name: estimates.figure(name, model) for name in (WORST_GROUP, *GAPS)}
    figures["selection_rate_ratio"] = None if positive is None else _selection_ratio(estimates, model)
    rates = {name: estimates.each_rate(name, model) for name in ("accuracy", *(() if positive is None else _RATES))}
    if positive is None:
        precisions = estimates.each_rate("precision", model)
    else:
        precisions = [None] * sizes.size
        precisions[positive :: len(classes)] = rates["precision"]
        recalls = rates["true_positive_rate"]
        rates["false_negative_rate"] = [hit and Estimate(1 - hit.value, 1 - hit.high, 1 - hit.low) for hit in recalls]
    comparison = Comparison(names, classes, sizes, figures, rates, estimates.each_rate("cells", model), precisions)
    comparison.add_class_gaps(list(_class_gaps(estimates, model, names, classes)))
    annotated = int((estimates.answers.groups >= 0).sum())
    return between_groups([comparison], overall) | {"annotated_rows": annotated, "is_estimated": True}


def estimated_differences(estimates: Estimates) -> dict[str, Bounded | None]:
    """The first model's figures minus the second's."""
    is_one_model = np.array_equal(*estimates.outcomes.predictions)
    gains = {WORST_GROUP: estimates.gain(WORST_GROUP, 0, 1)} | {name: estimates.gain(name, 1, 0) for name in GAPS}
    return {name: (0.0, 0.0, 0.0) if gain and is_one_model else bounded(gain) for name, gain in gains.items()}


def _class_gaps(estimates: Estimates, model: int, names: Sequence[str], classes: Sequence[Any]) -> Iterator[ClassGap]:
    """With intervals that hold all at once."""
    rates = estimates.rates("cells", [model]).values
    for place, label in enumerate(classes):
        widest = Largest.widest_gap(rates[:, :, [place]])
        if gap := widest.as_gap(estimates.tail / len(classes)):
            yield ClassGap(label, gap.value, gap.interval, *(names[group] for group in widest.leaders[:, 0]))


def _selection_ratio(estimates: Estimates, model: int) -> Estimate | None:
    """The lowest rate over the highest, within the limits that hold for all groups at once."""
    limits = [astuple(rate) for rate in estimates.each_rate("selection_rate", model, estimates.group_count) if rate]
    if len(limits) < 2 or not max(limits)[0]:
        return None
    values, lows, highs = zip(*limits, strict=True)
    most = min(highs) / max(lows) if max(lows) > min(highs) else 1.0
    return Estimate(min(values) / max(values), min(lows) / max(highs), most)
