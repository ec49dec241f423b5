"""The groups of one grouping side by side: how often each is right, and how well its scores rank and are calibrated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np

from fairattn.metrics.figures import GAPS, WORST_GROUP, Counts, positive_classes, worst_of
from fairattn.metrics.intervals import Estimate, combined, each_rate, rate_gap, rate_ratio
from fairattn.metrics.results import Band, Bounded, Cell, ClassGap, Group, bounded
from fairattn.metrics.rows import Grouping, Rows
from fairattn.metrics.sampled.estimates import Estimates, Largest
from fairattn.metrics.scores import Bands, area

_ESTIMATED_RATES = ("selection_rate", "true_positive_rate", "false_positive_rate", "precision", "base_rate")
_LOWEST_AREAS = {"auc": "worst_group_auc", "bpsn_auc": "worst_bpsn_auc", "bnsp_auc": "worst_bnsp_auc"}


@dataclass
class Comparison:
    """It may be counted on every row, or estimated from a few."""

    names: Sequence[str]
    classes: Sequence[Any]
    sizes: np.ndarray  # the rows of each cell, as (groups, classes)
    figures: dict[str, Estimate | None] = field(default_factory=dict)  # by the fields of `Audit`
    by_group: dict[str, list[Estimate | None]] = field(default_factory=dict)  # by the fields of `Group`
    recalls: Sequence[Estimate | None] = ()  # cell by cell
    precisions: Sequence[Estimate | None] = ()
    class_gaps: Sequence[ClassGap] = ()
    calibrations: Sequence[tuple[Band, ...]] = ()

    def add_class_gaps(self, gaps: Sequence[ClassGap]) -> None:
        self.class_gaps, estimates = gaps, [Estimate(each.gap, *each.interval) for each in gaps]
        self.figures["tpr_gap_rms"] = combined(lambda values: float(np.sqrt(np.square(values).mean())), estimates)

    def cells(self, group: int) -> Iterator[Cell]:
        for place, label in enumerate(self.classes if self.recalls else (), group * len(self.classes)):
            if recall := self.recalls[place]:
                rows = max(1, round(self.sizes.item(place)))
                yield Cell(label, rows, recall.value, recall.interval, bounded(self.precisions[place]))

    def groups(self) -> Iterator[Group]:
        highest = max((rate.value for rate in self.by_group.get("selection_rate", ()) if rate), default=0)
        for group in np.flatnonzero(self.sizes.sum(1)).tolist():
            fields = as_fields({name: column[group] for name, column in self.by_group.items()})
            fields |= {"classes": tuple(self.cells(group)), "positive_rate": fields.get("selection_rate")}
            if self.figures.get("selection_rate_ratio"):
                fields["selection_rate_ratio"] = fields["selection_rate"] / highest
            if self.calibrations:
                fields["calibration"] = self.calibrations[group]
            yield Group(self.names[group], max(1, round(self.sizes[group].sum().item())), **fields)


def as_fields(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    """As a result has them: each value under its name, and their `intervals`."""
    intervals = {name: each and each.interval for name, each in estimates.items()}
    return {name: each and each.value for name, each in estimates.items()} | {"intervals": intervals}


def between_groups(comparisons: Sequence[Comparison], overall: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Audit` that compare groups. Their intervals join those of the `overall` fields."""
    figures = {name: worst_of(name, [part.figures[name] for part in comparisons]) for name in comparisons[0].figures}
    fields = as_fields(figures)
    return fields | {
        "intervals": overall["intervals"] | fields["intervals"],
        "groups": tuple(group for part in comparisons for group in part.groups()),
        "tpr_gaps": tuple(gap for part in comparisons for gap in part.class_gaps),
    }


def counted(rows: Rows, grouping: Grouping, worth: np.ndarray, groupings: int) -> Comparison:
    """`worth` is that of a row of each group. The figures' intervals hold for so many `groupings` at once."""
    predictions, positive, shape = rows.model.predictions, rows.positive, (len(grouping.names), len(rows.classes))
    counts = Counts.of(rows.labels, rows.labels if predictions is None else predictions, grouping.codes, shape)
    comparison, counts = Comparison(grouping.names, rows.classes, counts.cases), counts.scaled(worth)
    if predictions is None:  # scores without a threshold
        comparison.by_group["base_rate"] = each_rate(*counts.rate("base_rate", positive))
        return comparison
    for name in ["accuracy"] if positive is None else counts.rates:
        comparison.by_group[name] = each_rate(*counts.rate(name, positive))
    for name in (WORST_GROUP, *GAPS):
        comparison.figures[name] = counts.figure(name, positive_classes(len(rows.classes), positive), groupings)
    comparison.recalls = each_rate(counts.correct.ravel(), counts.cases.ravel())
    comparison.precisions = each_rate(counts.correct.ravel(), counts.predicted.ravel())
    comparison.add_class_gaps(list(_class_gaps(counts, grouping.names, rows.classes, groupings)))
    ratio = None if positive is None else rate_ratio(*counts.rate("selection_rate", positive), groupings * shape[0])
    comparison.figures["selection_rate_ratio"] = ratio
    return comparison


def _class_gaps(counts: Counts, names: Sequence[str], classes: Sequence[Any], groupings: int) -> Iterator[ClassGap]:
    """In the true-positive rate, with intervals that hold all at once."""
    at_once = groupings * int((counts.cases > 0).sum())
    for label, hits, cases in zip(classes, counts.correct.T, counts.cases.T, strict=True):
        if gap := rate_gap(hits, cases, at_once):
            present = np.flatnonzero(cases)
            order = present[np.argsort(hits[present] / cases[present], kind="stable")]
            yield ClassGap(label, gap.value, gap.interval, names[order[-1]], names[order[0]])


def estimated_fields(
    estimates: Estimates, model: int, names: Sequence[str], classes: Sequence[Any], overall: Mapping[str, Any]
) -> dict[str, Any]:
    """The fields of `Audit` that take the place of those in `overall`, an audit without groups."""
    positive, sizes = estimates.outcomes.positive, estimates.rates("cells", [model]).counts[..., 0].sum(0)
    figures = {name: estimates.figure(name, model) for name in (WORST_GROUP, *GAPS)}
    figures["selection_rate_ratio"] = None if positive is None else _selection_ratio(estimates, model)
    shown = ["accuracy"] if positive is None else ["accuracy", *_ESTIMATED_RATES]
    rates = {name: estimates.each_rate(name, model) for name in shown}
    if positive is None:
        precisions = estimates.each_rate("precision", model)
    else:
        precisions = [None] * sizes.size
        precisions[positive :: len(classes)] = rates["precision"]
        recalls = rates["true_positive_rate"]
        rates["false_negative_rate"] = [hit and Estimate(1 - hit.value, 1 - hit.high, 1 - hit.low) for hit in recalls]
    comparison = Comparison(names, classes, sizes, figures, rates, estimates.each_rate("cells", model), precisions)
    comparison.add_class_gaps(list(_estimated_gaps(estimates, model, names, classes)))
    annotated = int((estimates.answers.groups >= 0).sum())
    return between_groups([comparison], overall) | {"annotated_rows": annotated, "is_estimated": True}


def estimated_differences(estimates: Estimates) -> dict[str, Bounded | None]:
    """The first model's figures minus the second's."""
    is_one_model = np.array_equal(*estimates.outcomes.predictions)
    gains = {WORST_GROUP: estimates.gain(WORST_GROUP, 0, 1)} | {name: estimates.gain(name, 1, 0) for name in GAPS}
    return {name: (0.0, 0.0, 0.0) if gain and is_one_model else bounded(gain) for name, gain in gains.items()}


def _estimated_gaps(
    estimates: Estimates, model: int, names: Sequence[str], classes: Sequence[Any]
) -> Iterator[ClassGap]:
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


class Scores:
    """The AUCs of Borkan et al. (2019), and calibration. The rows are sorted by their scores once for all groups."""

    def __init__(self, scores: np.ndarray, is_positive: np.ndarray, overall_worth: float) -> None:
        order = np.argsort(scores)[: (~np.isnan(scores)).sum()]  # NaN sorts last
        self._sides = order[~is_positive[order]], order[is_positive[order]]
        self._scores, self._overall_worth = scores.astype(float), overall_worth
        self._bands = Bands(self._scores[order])

    def _split(self, rows: np.ndarray, grouping: Grouping) -> tuple[np.ndarray, list[np.ndarray]]:
        """The sorted scores of all of these rows that have a group, and of each group's."""
        scores, codes = self._scores[rows], grouping.codes[rows].astype(np.int16)  # which numpy sorts in linear time
        ends = np.bincount(codes + 1, minlength=len(grouping.names) + 1).cumsum()
        return scores[codes >= 0], np.split(scores[np.argsort(codes, kind="stable")], ends[:-1])[1:]

    def add_to(self, comparison: Comparison, grouping: Grouping, worth: np.ndarray, groupings: int) -> None:
        """A group's background is the rows of the other groups."""
        (all_negatives, negatives), (all_positives, positives) = (self._split(rows, grouping) for rows in self._sides)
        members = list(zip(negatives, positives, strict=True))
        areas = {
            "auc": [area(high, low) for low, high in members],
            "bpsn_auc": [area(low, all_positives, without=high, above=False) for low, high in members],
            "bnsp_auc": [area(high, all_negatives, without=low) for low, high in members],
        }
        least = np.minimum(worth, self._overall_worth)  # the background's rows count too
        for name, by_group in areas.items():
            scaled = [each and each.scaled(its_worth) for each, its_worth in zip(by_group, least, strict=True)]
            comparison.by_group[name] = [each.estimate() if each else None for each in scaled]
            at_once = [each.estimate(groupings * len(members)) for each in scaled if each]
            comparison.figures[_LOWEST_AREAS[name]] = combined(min, at_once)
        calibrations = list(map(self._bands.of, negatives, positives, worth))
        comparison.calibrations = [filled for filled, _ in calibrations]
        comparison.by_group["calibration_error"] = [error for _, error in calibrations]
