"""The audit of scores: how well they rank rows, within and across groups, and whether they mean the same in each."""

from functools import partial

import numpy as np

from fairattn.metrics.auc import Area, area
from fairattn.metrics.calibration import Bands
from fairattn.metrics.figures import Findings
from fairattn.metrics.intervals import Estimate, smallest
from fairattn.metrics.rows import Grouping


def _estimate(found: Area | None, worth: float, simultaneous: int = 1) -> Estimate | None:
    return None if found is None else found.scaled(worth).estimate(simultaneous)


class Ranking:
    """The rows that have a score, sorted by it once for all groups."""

    def __init__(self, scores: np.ndarray, is_positive: np.ndarray, worth: float) -> None:
        self._worth = worth
        order = np.argsort(scores)[: (~np.isnan(scores)).sum()]  # NaN sorts last
        self._rows = (order[~is_positive[order]], order[is_positive[order]])
        self._scores = [scores[rows].astype(float) for rows in self._rows]
        self._bands = Bands(np.concatenate(self._scores))

    def overall_figures(self) -> dict[str, Estimate | None]:
        negatives, positives = self._scores
        found = area(positives, negatives)
        return {
            "auc": _estimate(found, self._worth),
            "calibration_error": self._bands.of(negatives, positives, self._worth)[1],
        }

    def between_groups(self, grouping: Grouping, worth: np.ndarray, groupings: int) -> Findings:
        """The AUCs of Borkan et al. (2019). A group's background is the rows of the other groups."""
        sides, backgrounds = [], []
        for rows, scores in zip(self._rows, self._scores, strict=True):
            codes = grouping.codes[rows].astype(np.int16)  # which numpy sorts in linear time
            ends = np.bincount(codes + 1, minlength=len(grouping.names) + 1).cumsum()
            sides.append(np.split(scores[np.argsort(codes, kind="stable")], ends[:-1])[1:])
            backgrounds.append(scores[codes >= 0])
        members, (all_negatives, all_positives) = list(zip(*sides, strict=True)), backgrounds
        areas = {
            "auc": [area(positives, negatives) for negatives, positives in members],
            "bpsn_auc": [area(mine, all_positives, without=own, above=False) for mine, own in members],
            "bnsp_auc": [area(mine, all_negatives, without=own) for own, mine in members],
        }
        least = np.minimum(worth, self._worth)  # the background's rows count too
        calibrations = [self._bands.of(low, high, each) for (low, high), each in zip(members, worth, strict=True)]
        lowest = (
            smallest(list(map(partial(_estimate, simultaneous=groupings * len(members)), part, least)))
            for part in areas.values()
        )
        return Findings(
            dict(zip(("worst_group_auc", "worst_bpsn_auc", "worst_bnsp_auc"), lowest, strict=True)),
            {name: list(map(_estimate, part, least)) for name, part in areas.items()}
            | {"calibration_error": [error for _, error in calibrations]},
            {"calibration": [bands for bands, _ in calibrations]},
        )
