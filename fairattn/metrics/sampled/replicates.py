"""Each group's rates, from the rows that were asked about, and how else they might have come out.

A row that had the chance p of being asked about stands for 1/p rows, scaled so that each band has its known size. A
*replicate* gives every unit a random weight (Rubin's Bayesian bootstrap, 1981), which moves both the strata's sizes
and the groups' shares of them. So the replicates vary as the test set does, and as the draw from it does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fairattn.metrics.sampled.outcomes import FEWEST_IN_A_STRATUM, UNTOLD, Answers, Outcomes
from fairattn.metrics.uncertainty.dependence import worth_of_a_row

_REPLICATES, _FEWEST_REPLICATES = 2000, 200
_MOST_NUMBERS = 2_000_000  # of replicates times cells
_BUCKETS = 256  # more units than these share their weights at random
_ANSWERS_IN_A_BAND, _MOST_BANDS = 5, 12
_UNSEEN = 0.5  # of a row of each outcome is added to a rate, as in Jeffreys's interval


@dataclass(frozen=True, eq=False)
class Rates:
    """Along the last axis come the estimate and then the replicates. NaN is a rate without cases."""

    values: np.ndarray  # (models, groups, columns, 1 + replicates)
    counts: np.ndarray  # (patterns of hits, groups, columns, 1 + replicates), of the cases


@lru_cache(maxsize=16)
def _gammas(shape: float, rows: int, replicates: int, first: float) -> np.ndarray:
    """The same in every call, so that the same answers give the same figures."""
    random = np.random.default_rng([rows, round(100 * shape), round(first)])
    numbers = random.standard_gamma(shape, (rows, 1 + replicates), dtype=np.float32)
    numbers[:, 0] = first
    return numbers


@lru_cache(maxsize=16)
def _coins(rows: int, replicates: int) -> np.ndarray:
    coins = np.random.default_rng(rows).random((rows, 1 + replicates), dtype=np.float32) < 0.5
    coins[:, 0] = False
    return coins


class Replicates:
    """`labels` and `predictions` are those of each kind of row. `kept` says which cells (groups, classes) count."""

    def __init__(self, outcomes: Outcomes, answers: Answers, group_count: int) -> None:
        examples, kinds = outcomes.kinds
        self.labels, self.predictions = outcomes.labels[examples], outcomes.predictions[:, examples]
        self.group_count = group_count
        self.count = max(_FEWEST_REPLICATES, min(_REPLICATES, _MOST_NUMBERS // (group_count * outcomes.class_count)))
        self._sizes = np.bincount(kinds)
        self._is_open = np.bincount(kinds, answers.groups < 0) > 0  # whether the kind has rows of no known group
        self._least = 1 / worth_of_a_row(outcomes.units, outcomes.labels, outcomes.predictions)
        self._stands_for = np.bincount(kinds, np.maximum(1 / answers.chances, self._least))

        asked = np.flatnonzero(answers.asked)
        self.bands = bands = _bands(outcomes, answers.chances)
        columns = (answers.groups[asked] - UNTOLD, kinds[asked], bands[asked])
        keys = np.ravel_multi_index(columns, (group_count + 1, len(examples), bands.max() + 1))
        _, firsts, parts = np.unique(keys, return_index=True, return_inverse=True)
        self._groups, self._kinds = answers.groups[asked[firsts]], kinds[asked[firsts]]  # of each part
        self._rows = self._rows_of_parts(outcomes.units, answers, bands, parts, bands[asked[firsts]])

    def _rows_of_parts(
        self, units: np.ndarray | None, answers: Answers, bands: np.ndarray, parts: np.ndarray, their_bands: np.ndarray
    ) -> np.ndarray:
        """How many rows each part has. A part is one group's rows of one kind and band; each asked row is in one."""
        buckets, asked = _buckets(units, answers.asked), answers.asked
        weights = _gammas(1.0, _BUCKETS, self.count, 1.0)

        def totals(codes: np.ndarray, rows: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
            table = np.bincount(codes * _BUCKETS + buckets[rows], amounts, (codes.max(initial=-1) + 1) * _BUCKETS)
            return table.reshape(-1, _BUCKETS).astype(np.float32) @ weights

        rows = totals(parts, asked, 1 / answers.chances[asked])
        expected, answered = np.bincount(bands, answers.chances), np.bincount(bands, asked)
        scaled = np.flatnonzero((expected >= FEWEST_IN_A_STRATUM - 1e-6) & (answered > 1))
        members = np.isin(bands, scaled)
        for band, size in zip(scaled, totals(np.searchsorted(scaled, bands[members]), members), strict=True):
            within = their_bands == band
            shares = rows[within] / rows[within].sum(0)
            # The shares of n rows vary as 1 / (n + 1) here, and as 1 / (n - 1) from one draw to the next.
            stretch = math.sqrt((answered[band] + 1) / (answered[band] - 1))
            rows[within] = size * np.maximum(shares[:, :1] + stretch * (shares - shares[:, :1]), 0)
        return rows

    def rates(
        self, cases: np.ndarray, hits: Sequence[np.ndarray], kept: np.ndarray, towards: int | None = None
    ) -> Rates:
        """The share of each group's `cases` that are each model's `hits`. Both are (kinds, columns).

        For a limit of one model's rate, all that is in doubt goes `towards` its misses (0) or its hits (1).
        """
        patterns = np.arange(2 ** len(hits))
        pattern = sum(2**model * each for model, each in enumerate(hits))
        marks = (cases & (pattern == patterns[:, None, None])).transpose(0, 2, 1).astype(np.float32)
        is_counted = kept[:, self.labels]

        def counted(group: int) -> np.ndarray:
            parts = self._groups == group
            parts &= group == UNTOLD or is_counted[group, self._kinds]
            return marks[..., self._kinds[parts]] @ self._rows[parts]

        counts = np.stack([counted(group) for group in range(self.group_count)], axis=1)
        may_exist = (counts[..., 0].sum(0) > 0) | ((is_counted & self._is_open) @ cases)
        # A row that the draw missed would have stood for as many as those of its outcome do.
        unseen = np.maximum(marks @ self._stands_for / np.maximum(marks @ self._sizes, 1), self._least)
        # Rows without an answer are no random part: those of an outcome may all be this group's, or none.
        untold = counted(UNTOLD)[:, None]
        if towards is None:
            each = counts[..., 0].size
            counts += unseen[:, None, :, None] * _gammas(_UNSEEN, each, self.count, 0.0).reshape(counts.shape)
            counts += untold * _coins(each, self.count).reshape(counts.shape) if untold.any() else 0
        else:  # a whole unseen row, as in Clopper and Pearson's interval
            one_row = _gammas(1.0, may_exist.size, self.count, 0.0).reshape(counts.shape[1:])
            counts[towards, ..., 1:] += (unseen[towards, :, None] * one_row + untold[towards])[..., 1:]
        counts *= may_exist[..., None]
        total = counts.sum(0)
        total[total == 0] = np.nan
        return Rates(
            np.stack([counts[patterns >> model & 1 == 1].sum(0) / total for model in range(len(hits))]), counts
        )


def _bands(outcomes: Outcomes, chances: np.ndarray) -> np.ndarray:
    """The strata, each cut by its rows' lifts into bands that expect equally many answers."""
    if outcomes.lifts is None:
        return outcomes.strata
    order = np.lexsort((outcomes.lifts, outcomes.strata))
    strata, chances = outcomes.strata[order], chances[order]
    expected = np.bincount(strata, chances)
    counts = np.clip(expected // _ANSWERS_IN_A_BAND, 1, _MOST_BANDS).astype(int)
    before = np.cumsum(chances) - chances / 2 - (np.cumsum(expected) - expected)[strata]
    bands = np.empty_like(strata)
    bands[order] = (np.cumsum(counts) - counts)[strata] + (before / expected[strata] * counts[strata]).astype(int)
    return bands


def _buckets(units: np.ndarray | None, asked: np.ndarray) -> np.ndarray:
    """Dealt out in turn, the units that were asked about first, so that few of those share one."""
    units = np.arange(len(asked)) if units is None else units
    order = np.random.default_rng(0).permutation(units.max() + 1)
    is_asked = (np.bincount(units, asked) > 0)[order]
    buckets = np.empty_like(order)
    buckets[np.concatenate([order[is_asked], order[~is_asked]])] = np.arange(len(order)) % _BUCKETS
    return buckets[units]
