"""Whether a candidate is fairer than the plain model, and which to ship, from their predictions on the test rows.

A moved threshold alone lifts the worst group of a model for rare positives. So the candidate has two opponents: the
plain model at the candidate's threshold ("matched"), and the plain model as it stands.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairattn.errors import listing, worded
from fairattn.groups.engine.goal import OBJECTIVES, Goal
from fairattn.groups.engine.head import Record
from fairattn.groups.selection import near_chance
from fairattn.groups.weights import equal_weights
from fairattn.metrics.figures import Counts, group_figures
from fairattn.metrics.uncertainty.paired import Difference, paired_differences
from fairattn.metrics.uncertainty.small_cells import too_small

WORTH_KNOWING = 0.02  # a smaller gain is not worth collecting rows for
ASSUMED_GAIN, ASSUMED_SHARE = 0.1, 0.2  # without groups: of a group that is this share of the rarest class
WORST_GROUP, WORST_CLASS = "worst_group_accuracy", "worst_class_accuracy"
OPPONENTS = ("matched", "plain")
_POWER = 1.96 + 0.84  # standard errors at which a 95% interval shows a gain four times in five
_LABELS_WOULD_HELP = " Group labels on about 100 rows (--use-groups) would aim the method at your groups."
MEASURES = {
    WORST_GROUP: "Accuracy on the worst group",
    WORST_CLASS: "Accuracy on the worst class",
    "equalized_odds": "The equalized-odds gap",
    "equal_opportunity": "The equal-opportunity gap",
    "demographic_parity": "The demographic-parity gap",
}


@dataclass(frozen=True, eq=False)
class TestRows:
    """All are codes, and a row without a group has -1."""

    __test__ = False  # for pytest

    labels: np.ndarray
    groups: np.ndarray
    class_count: int
    positive: int | None
    units: np.ndarray | None = None
    group_names: Sequence[str] = ()
    class_names: Sequence[str] = ()

    def figure(self, name: str, predictions: np.ndarray) -> float | None:
        groups = np.zeros_like(self.groups) if name == WORST_CLASS else self.groups
        counts = Counts.of(self.labels, predictions, groups, (max(1, groups.max() + 1), self.class_count))
        positives = list(range(self.class_count)) if self.positive is None else [self.positive]
        estimate = group_figures(counts, positives)[WORST_GROUP if name == WORST_CLASS else name]
        return None if estimate is None else estimate.value

    def gain(self, name: str, predictions: np.ndarray, opponent: np.ndarray) -> Difference:
        """Above 0 where `predictions` are better, which for a gap is lower."""
        sides = ({0: predictions}, {0: opponent})
        sides = sides if name.endswith("accuracy") else sides[::-1]
        differences = paired_differences(
            self.labels, self.groups, *sides, self.class_count, self.positive, figures=[name], units=self.units
        )
        difference = differences[name]
        assert difference is not None
        return difference

    def obstacle(self, name: str) -> str | None:
        """Why the rows cannot show this figure."""
        if len(np.unique(self.groups[self.groups >= 0])) < 2:
            return "are all of one group" if (self.groups >= 0).any() else "have no groups"
        return "have no two groups with rows of the same classes" if self.figure(name, self.labels) is None else None


def verdict(
    rows: TestRows,
    predictions: Mapping[str, np.ndarray],
    goal: Goal,
    names: tuple[str, str] = ("chosen", "plain"),
    record: Record | None = None,
    offers_labels: bool = True,
) -> tuple[dict[str, Any], str]:
    """The verdict, and which of the `predictions` ships."""
    candidate, obstacle = predictions["candidate"], rows.obstacle(OBJECTIVES[goal.objective])
    figure = WORST_CLASS if obstacle else OBJECTIVES[goal.objective]
    small: list[str] = []
    if not obstacle:
        rows, small = _without_small_cells(rows, predictions, by_class=figure != "demographic_parity")
    gains = {name: rows.gain(figure, candidate, predictions[name]) for name in OPPONENTS}
    outcome, shipped = ("unverified", "candidate") if obstacle else decision(gains, goal)
    is_threshold = outcome != "fairer" and gains["plain"].low > 0 >= gains["matched"].low
    accuracy = rows.gain("accuracy", candidate, predictions["plain"])
    titles = model_titles(names)
    needed = None
    if obstacle:
        needed = _rows_without_groups(rows.labels, candidate != predictions["matched"])
    elif outcome == "no_difference":
        needed = _rows_to_settle(gains["matched" if gains["matched"].within_noise else "plain"], rows.groups)
    if record and record.unchanged:
        shipped, text = "plain", f"{record.unchanged} So {titles['plain']} ships unchanged."
        step = f"Keep {titles['plain']}, or {'raise --max-accuracy-loss' if record.is_held_by_budget else 'add rows'}."
    else:
        figures = {name: rows.figure(figure, predictions[name]) or 0.0 for name in titles}
        sentences = [
            f"The test rows {obstacle}, so fairness was not measured." * bool(obstacle),
            _comparison(figure, figures, titles),
            "" if obstacle else _gains(gains, titles),
            f"Too small to judge, and left out of that: {listing(small, 4)}." * bool(small),
            "As far as these rows can tell, a moved threshold is all of the gain." * is_threshold,
            _cost(accuracy.value, float((candidate == rows.labels).mean()), titles),
        ]
        text, step = " ".join(filter(None, sentences)), _next_step(outcome, shipped, accuracy, needed, goal, titles)
        step += _LABELS_WOULD_HELP * (offers_labels and outcome == "worse")
    hits = predictions[shipped] == rows.labels
    mean_class = float(np.average(hits, weights=equal_weights(rows.labels)))
    if is_weak := bool(near_chance(mean_class, len(np.unique(rows.labels)))):
        step = (
            f"Ship nothing yet: {titles[shipped]} gets {mean_class:.0%} of the mean class right, which is near chance. "
            "Check the labels and the inputs, or start from a better model."
        )
    return {
        "outcome": outcome,
        "is_near_chance": is_weak,
        "text": text,
        "next_step": worded(step),
        "models": list(names),
        "figure": figure,
        "gain_over_matched": vars(gains["matched"]),
        "gain_over_plain": vars(gains["plain"]),
        "threshold_is_the_gain": is_threshold,
        "worst_group_gain": None if obstacle else vars(rows.gain(WORST_GROUP, candidate, predictions["plain"])),
        "accuracy_gain": vars(accuracy),
        "too_small": small,
        "rows_to_settle": needed,
    }, shipped


def _without_small_cells(
    rows: TestRows, predictions: Mapping[str, np.ndarray], by_class: bool
) -> tuple[TestRows, list[str]]:
    labels = rows.labels if by_class else np.zeros_like(rows.labels)
    correct = {name: answers == rows.labels for name, answers in predictions.items()}
    cells = too_small(rows.groups, labels, rows.units, correct["candidate"], [correct[name] for name in OPPONENTS])
    left_out = np.isin(
        rows.groups * rows.class_count + labels, [group * rows.class_count + label for group, label in cells]
    )
    groups, classes = rows.group_names or range(rows.groups.max() + 1), rows.class_names or range(rows.class_count)
    names = [f"{groups[group]}{f' in class {classes[label]}' * by_class}: {n}" for (group, label), n in cells.items()]
    return replace(rows, groups=np.where(left_out, -1, rows.groups)), names


def model_titles(names: tuple[str, str]) -> dict[str, str]:
    candidate, plain = (f"the {name} model" for name in names)
    return {"candidate": candidate, "matched": f"{plain} at the same threshold", "plain": plain}


def decision(gains: Mapping[str, Difference], goal: Goal) -> tuple[str, str]:
    """The outcome, and what ships. Only a loss beyond noise overrules the choice that was made on validation."""
    lost_to = [name for name in OPPONENTS if gains[name].high < 0]
    beats_matched = gains["matched"].low > 0
    if not lost_to:
        return "fairer" if beats_matched and gains["plain"].value >= 0 else "no_difference", "candidate"
    if goal.point == "balanced":
        return "worse", min(lost_to, key=lambda name: gains[name].value)
    # The plain model as it stands is not at the operating point that the user asked for, so it cannot ship.
    return ("mixed", "candidate") if beats_matched else ("worse", "matched")


def _points(share: float) -> str:
    return f"{100 * share:.1f} points"


def _comparison(figure: str, figures: Mapping[str, float], titles: Mapping[str, str]) -> str:
    candidate, matched, plain = (f"{figures[name]:.1%} for {title}" for name, title in titles.items())
    return f"{MEASURES[figure]} is {candidate}, {matched}, and {plain} as it stands."


def _gains(gains: Mapping[str, Difference], titles: Mapping[str, str]) -> str:
    matched, plain = (
        f"{'loss' if gain.value < 0 else 'gain'} of {_points(abs(gain.value))} "
        f"({'95% interval of the gain: ' * (name == 'matched')}{100 * gain.low:.1f} to {100 * gain.high:.1f})"
        for name, gain in gains.items()
    )
    return f"That is a {matched} at the same threshold, and a {plain} against {titles['plain']} as it stands."


def _cost(change: float, accuracy: float, titles: Mapping[str, str]) -> str:
    subject = f"Overall {titles['candidate']} is right {accuracy:.1%} of the time"
    if abs(change) < 0.0005:
        return f"{subject}, as {titles['plain']} is."
    return f"{subject}, {_points(abs(change))} {'less' if change < 0 else 'more'} than {titles['plain']}."


def _next_step(
    outcome: str, shipped: str, accuracy: Difference, rows: int | None, goal: Goal, titles: Mapping[str, str]
) -> str:
    ship, is_dearer = f"Ship {titles[shipped]}", accuracy.high < 0
    price = " if that accuracy is worth paying; --max-accuracy-loss limits it" * is_dearer
    if outcome == "unverified":
        return (
            f"Label the groups of about {rows:,} test rows, and name their column with --sensitive. That would show a "
            f"gain of {_points(ASSUMED_GAIN)} in a group that makes up a fifth of the rarest class."
        )
    if outcome == "worse":
        return f"{ship}."
    if outcome == "mixed":
        return f"{ship} if you need {goal.operating_point}. That operating point is what costs these groups."
    if outcome == "fairer":
        return f"{ship}{price}."
    if rows is None:
        return f"{ship}, which answers as {titles['matched']} does, and claim no gain in fairness."
    return f"{ship}{price}. Claim no gain in fairness: about {rows:,} test rows with groups would settle that."


def _rounded(rows: float) -> int:
    unit = 10 ** max(1, int(math.log10(max(rows, 1))) - 1)
    return unit * math.ceil(rows / unit)


def _rows_to_settle(gain: Difference, groups: np.ndarray) -> int | None:
    """An interval narrows with the root of the rows. Two models that answer alike have none."""
    error = (gain.high - gain.low) / (2 * 1.96)
    growth = max(1.5, (_POWER * error / max(abs(gain.value), WORTH_KNOWING)) ** 2)
    return _rounded((groups >= 0).sum() * growth) if error else None


def _rows_without_groups(labels: np.ndarray, differs: np.ndarray) -> int:
    """A paired difference's variance is the share of rows on which the models differ, which exceeds the gain."""
    _, places, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    variance = max(float((np.bincount(places, differs) / sizes).max()), 1.5 * ASSUMED_GAIN)
    return _rounded(_POWER**2 * variance / ASSUMED_GAIN**2 / (ASSUMED_SHARE * sizes.min() / len(labels)))
