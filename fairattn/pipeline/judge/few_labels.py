"""What a verdict compares, estimated from the groups of a few test rows, and how many more would settle it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from fairattn.groups.engine.goal import OBJECTIVES, Goal
from fairattn.metrics.intervals import ALPHA
from fairattn.metrics.sampled.estimates import WORST_GROUP, Estimates
from fairattn.metrics.sampled.outcomes import UNTOLD, Answers
from fairattn.metrics.uncertainty.paired import Difference
from fairattn.pipeline.judge.comparison import OPPONENTS, GroupComparison, rounded_up
from fairattn.pipeline.judge.verdict import decision

MODELS = ("candidate", *OPPONENTS)  # the order of `Outcomes.predictions`
MOST_UNTOLD = 0.25  # of the rows that were asked about
_SPARE_MARGIN = 1.25  # more answers move the estimate too, so its interval must clear the line with room to spare
_STEP = 1.2  # between the numbers of rows that are tried


def obstacle(answers: Answers) -> str | None:
    """Why there is no verdict. It follows "The test rows"."""
    asked = answers.groups[answers.asked]
    if (untold := int((asked == UNTOLD).sum())) > MOST_UNTOLD * len(asked):
        return f"lack an answer too often ({untold:,} of {len(asked):,}), and those are no random part"
    if len(np.unique(asked[asked >= 0])) < 2:
        return "that have an answer are all of one group"
    return None


def estimated_comparison(
    estimates: Estimates, goal: Goal, group_names: Sequence[str], class_names: Sequence[str], strays: Sequence[int] = ()
) -> GroupComparison:
    """`strays` are the classes that the verdict leaves out."""
    figure = OBJECTIVES[goal.objective]
    kept, small = _cells_that_count(estimates, figure, strays)
    if (gains := gains_of(estimates, figure, kept)) is None:
        return GroupComparison.withheld("that have an answer have no two groups with rows of the same classes")
    levels = {role: estimates.value(figure, model, kept) for model, role in enumerate(MODELS)}
    in_class = [f" in class {name}" * (figure != "demographic_parity") for name in class_names]
    return GroupComparison(
        figure,
        levels,
        gains,
        gains["plain"] if figure == WORST_GROUP else estimates.gain(WORST_GROUP, 0, MODELS.index("plain"), kept),
        [f"{group_names[group]}{in_class[label]}: about {n}" for (group, label), n in small.items()],
    )


def _cells_that_count(
    estimates: Estimates, figure: str, strays: Sequence[int]
) -> tuple[np.ndarray, dict[tuple[int, int], int]]:
    by_class = figure != "demographic_parity"
    small, kept = estimates.too_small(by_class), np.ones((estimates.group_count, estimates.outcomes.class_count), bool)
    for group, label in small:
        kept[group, label if by_class else slice(None)] = False
    kept[:, list(strays)] = False
    return kept, {cell: n for cell, n in small.items() if not (by_class and cell[1] in strays)}


def gains_of(estimates: Estimates, figure: str, kept: np.ndarray) -> dict[str, Difference] | None:
    gains = {name: gain for name in OPPONENTS if (gain := estimates.gain(figure, 0, MODELS.index(name), kept))}
    return gains if len(gains) == len(OPPONENTS) else None


def rows_to_settle(
    estimates: Estimates, gains: Mapping[str, Difference], goal: Goal, labels: int = 1, strays: Sequence[int] = ()
) -> int | None:
    """How many more rows to ask about, if the gains stay as they are. None where not even all would do.

    A margin's square is that of the whole test set, plus a part that goes as 1 / asked - 1 / all.
    """
    figure, complete = OBJECTIVES[goal.objective], estimates.with_every_row()
    least = gains_of(complete, figure, _cells_that_count(complete, figure, strays)[0])
    asked, total = int(estimates.answers.asked.sum()), len(estimates.outcomes)
    if least is None or asked == total:
        return None
    usual, for_labels = ndtri(ALPHA / 2), ndtri(ALPHA / (2 * labels)) / ndtri(ALPHA / 2)

    def is_settled(more: int) -> bool:
        part = (1 / (asked + more) - 1 / total) / (1 / asked - 1 / total)
        widening = for_labels * (_SPARE_MARGIN * ndtri(estimates.tail / 2) / usual if part else 1)
        expected = {}
        for name, gain in gains.items():
            now, last = _margins(gain) * usual / ndtri(estimates.tail), _margins(least[name])
            below, above = widening * np.sqrt(last**2 + part * np.maximum(now**2 - last**2, 0))
            expected[name] = replace(gain, low=gain.value - below, high=gain.value + above)
        return decision(expected, goal)[0] != "inconclusive"

    steps = range(math.ceil(math.log(total, _STEP)) + 1)
    tried = [more for more in (rounded_up(asked / 2 * _STEP**step) for step in steps) if more < total - asked]
    return next(filter(is_settled, [*tried, total - asked]), None)


def _margins(gain: Difference) -> np.ndarray:
    return np.array([gain.value - gain.low, gain.high - gain.value])
