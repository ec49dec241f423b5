"""The groups of one grouping side by side: how often each is right, and how well its scores rank and are calibrated."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np

from fairattn.metrics.auc import Ranking, area
from fairattn.metrics.calibration import Bands
from fairattn.metrics.figures import Counts, group_figures
from fairattn.metrics.intervals import Estimate, combined, each_rate, rate_gap, rate_ratio, root_mean_square
from fairattn.metrics.results import Cell, ClassGap, Group
from fairattn.metrics.rows import Grouping, Rows

_LOWEST_AREAS = {"auc": "worst_group_auc", "bpsn_auc": "worst_bpsn_auc", "bnsp_auc": "worst_bnsp_auc"}


class Comparison:
    """`worth` is that of a row of each group. The intervals of `figures` hold for so many `groupings` at once."""

    def __init__(self, rows: Rows, grouping: Grouping, worth: np.ndarray, groupings: int) -> None:
        self.grouping, self.worth, self._groupings = grouping, worth, groupings
        decided = rows.labels if rows.model.predictions is None else rows.model.predictions  # then only cases are read
        self.counts = Counts.of(rows.labels, decided, grouping.codes, (len(grouping.names), len(rows.classes)))
        self.figures: dict[str, Estimate | None] = {}
        self.class_gaps: list[ClassGap] = []
        # By the fields of `Group`, with an entry for each group.
        self.estimates: dict[str, list[Estimate | None]] = {}
        self._details: dict[str, list[Any]] = {}

        counts = self.counts.scaled(worth)
        if rows.positive is not None:
            self.estimates["base_rate"] = each_rate(counts.cases[:, rows.positive], counts.sizes)
        if rows.model.predictions is not None:
            self._add_predictions(counts, rows.classes, rows.positive)

    def _add_predictions(self, counts: Counts, classes: list[Any], positive: int | None) -> None:
        correct, rates = counts.correct.sum(1), self._groupings * len(counts.sizes)
        self.class_gaps = list(self._gaps_by_class(counts, classes))
        positives = list(range(len(classes))) if positive is None else [positive]
        self.figures |= group_figures(counts, positives, self._groupings)
        self.figures["accuracy_gap"] = rate_gap(correct, counts.sizes, rates)
        self.figures["tpr_gap_rms"] = root_mean_square([(gap.gap, *gap.interval) for gap in self.class_gaps])
        self.figures["selection_rate_ratio"] = None
        self.estimates["accuracy"] = each_rate(correct, counts.sizes)
        self._details["classes"] = [self._cells(counts, group, classes) for group in range(len(counts.sizes))]
        if positive is None:
            return
        predicted, hits, cases = (part[:, positive] for part in (counts.predicted, counts.correct, counts.cases))
        self.estimates |= {
            "selection_rate": each_rate(predicted, counts.sizes),
            "true_positive_rate": each_rate(hits, cases),
            "false_positive_rate": each_rate(predicted - hits, counts.sizes - cases),
            "false_negative_rate": each_rate(cases - hits, cases),
            "precision": each_rate(hits, predicted),
        }
        selected = self._details["positive_rate"] = [rate and rate.value for rate in self.estimates["selection_rate"]]
        self.figures["selection_rate_ratio"] = rate_ratio(predicted, counts.sizes, rates)
        if self.figures["selection_rate_ratio"]:
            highest = max(filter(None, selected))
            self._details["selection_rate_ratio"] = [rate and rate / highest for rate in selected]

    def _cells(self, counts: Counts, group: int, classes: list[Any]) -> tuple[Cell, ...]:
        rates = each_rate(counts.correct[group], counts.cases[group])
        precisions = [each and astuple(each) for each in each_rate(counts.correct[group], counts.predicted[group])]
        listed = zip(classes, self.counts.cases[group].tolist(), rates, precisions, strict=True)
        return tuple(Cell(label, n, rate.value, rate.interval, precise) for label, n, rate, precise in listed if rate)

    def _gaps_by_class(self, counts: Counts, classes: list[Any]) -> Iterator[ClassGap]:
        """In the true-positive rate, with intervals that hold all at once."""
        names, rates = self.grouping.names, self._groupings * int((counts.cases > 0).sum())
        for label, hits, cases in zip(classes, counts.correct.T, counts.cases.T, strict=True):
            if gap := rate_gap(hits, cases, rates):
                present = np.flatnonzero(cases)
                order = present[np.argsort(hits[present] / cases[present], kind="stable")]
                yield ClassGap(label, gap.value, gap.interval, names[order[-1]], names[order[0]])

    def add_scores(self, ranking: Ranking, bands: Bands, overall_worth: float) -> None:
        """The AUCs of Borkan et al. (2019). A group's background is the rows of the other groups."""
        (all_negatives, negatives), (all_positives, positives) = ranking.split(self.grouping.codes, len(self.worth))
        members = list(zip(negatives, positives, strict=True))
        areas = {
            "auc": [area(high, low) for low, high in members],
            "bpsn_auc": [area(low, all_positives, without=high, above=False) for low, high in members],
            "bnsp_auc": [area(high, all_negatives, without=low) for low, high in members],
        }
        least = np.minimum(self.worth, overall_worth)  # the background's rows count too
        for name, by_group in areas.items():
            scaled = [each and each.scaled(worth) for each, worth in zip(by_group, least, strict=True)]
            self.estimates[name] = [each.estimate() if each else None for each in scaled]
            at_once = [each.estimate(self._groupings * len(members)) for each in scaled if each]
            self.figures[_LOWEST_AREAS[name]] = combined(min, at_once)
        calibrations = list(map(bands.of, negatives, positives, self.worth))
        self._details["calibration"] = [filled for filled, _ in calibrations]
        self.estimates["calibration_error"] = [error for _, error in calibrations]

    def groups(self) -> Iterator[Group]:
        for place, (name, size) in enumerate(zip(self.grouping.names, self.counts.sizes.tolist(), strict=True)):
            if size:
                estimates = {key: column[place] for key, column in self.estimates.items()}
                fields: dict[str, Any] = {key: column[place] for key, column in self._details.items()}
                fields |= {key: each and each.value for key, each in estimates.items()}
                intervals = {key: None if each is None else each.interval for key, each in estimates.items()}
                yield Group(name, size, intervals=intervals, **fields)
