"""The audit's warnings: what makes its figures mean less than they seem to."""

from typing import Any

import numpy as np

from fairattn.errors import listing
from fairattn.metrics.comparison import Comparison
from fairattn.metrics.figures import Counts
from fairattn.metrics.intervals import Estimate
from fairattn.metrics.rows import Grouping
from fairattn.support.columns import is_blank_mark

TINY_CELL = 30


def stray_classes(overall: Counts, classes: list[Any]) -> list[str]:
    """One such cell makes two classes three, and so changes what every gap means."""
    rows = np.maximum(overall.cases[0], overall.predicted[0])
    is_word = np.array([isinstance(name, str) for name in classes])
    is_odd = is_word if rows[is_word].sum() < rows[~is_word].sum() else (rows == 1) & (np.median(rows) >= 10)
    if len(classes) <= 2 or not (stray := [classes[place] for place in np.flatnonzero(is_odd & (rows > 0))]):
        return []
    return [
        f"{listing(stray, 6)} is unlike the other labels, and counts as a class of its own. If it is a typing error, "
        "a total or a mark for a missing value, correct or empty those cells."
    ]


def rows_left_out(without_label: int, without_group: int, without_score: int, without_against: int) -> list[str]:
    reasons = (
        (without_label, "have no label or no prediction and are in no figure."),
        (without_group, "have no group. They count only in accuracy and worst-class accuracy."),
        (without_score, "have no score, and are in no AUC or calibration."),
        (without_against, "have no prediction from the other model, and are in no difference."),
    )
    return [f"{count:,} rows {reason}" for count, reason in reasons if count]


def thin_groups(comparisons: list[Comparison], classes: list[Any], overall: Counts) -> list[str]:
    messages, tiny, lacking = [], [], []
    for part in comparisons:
        present = [(name, row) for name, row in zip(part.grouping.names, part.counts.cases, strict=True) if row.any()]
        if len(present) == 1:
            messages.append(f"Every row is in the group {present[0][0]!r}, so gaps between groups are undefined.")
        for name, cases in present:
            few = np.flatnonzero((cases > 0) & (cases < TINY_CELL))
            tiny += [f"{name} with label {classes[label]}: {cases[label]}" for label in few]
        lacking += [name for name, cases in present if (cases > 0).sum() < (overall.cases > 0).sum()]
    if tiny:
        messages.append(
            f"Tiny groups, with fewer than {TINY_CELL} rows of a class: {listing(tiny, 6)}. Go by the intervals."
        )
    if lacking:
        messages.append(
            f"Some class has no rows in {listing(lacking, 6)}. Rates without cases are undefined and left out of gaps."
        )
    return messages


def gaps_in_columns(groupings: list[Grouping], without_group: int) -> list[str]:
    """With `each`, a row may have a group in one column and none in another."""
    counts = {grouping.title: int((grouping.codes < 0).sum()) - without_group for grouping in groupings}
    listed = [f"{title}: {count:,}" for title, count in counts.items() if count]
    if len(groupings) < 2 or not listed:
        return []
    return [f"Some rows lack a value in one sensitive column, and are in none of its groups: {listing(listed, 30)}."]


def marks_of_unknown(groupings: list[Grouping]) -> list[str]:
    """NA can be a region and -1 a sex, so such a value stays a group until the user says otherwise."""
    parts = {
        part for grouping in groupings if grouping.names[2:] for name in grouping.names for part in name.split(", ")
    }
    if not (marks := sorted(part for part in parts if is_blank_mark(part.rpartition("=")[2]))):
        return []
    return [
        f"{listing(marks, 6)} counts as a group, and is in every gap. If it stands for an unknown group, leave it out "
        f"with --unknown={marks[0].rpartition('=')[2]} in `audit`, data.unknown in a run, or None in Python."
    ]


def reversed_scores(auc: Estimate | None) -> list[str]:
    if auc is None or auc.high >= 0.5:
        return []
    return ["Positive rows get the lower scores. If the scores speak for the other class, name it as the positive one."]
