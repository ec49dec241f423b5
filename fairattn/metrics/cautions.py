"""The audit's warnings: what makes its figures mean less than they seem to."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fairattn.errors import listing
from fairattn.metrics.comparison import Comparison
from fairattn.metrics.intervals import Estimate
from fairattn.metrics.rows import Rows
from fairattn.support.columns import is_blank_mark

TINY_CELL = 30
_LEFT_OUT = {
    "n_without_label": "have no label or no prediction and are in no figure.",
    "n_without_group": "have no group. They count only in accuracy and worst-class accuracy.",
    "n_without_score": "have no score, and are in no AUC or calibration.",
    "n_without_against": "have no prediction from the other model, and are in no difference.",
}


def about_the_rows(rows: Rows, auc: Estimate | None, left_out: Mapping[str, int]) -> Iterator[str]:
    """`left_out` are by the fields of `Audit`."""
    if strays := _stray_classes(rows):
        yield (
            f"{listing(strays, 6)} is unlike the other labels, and counts as a class of its own. If it is a typing "
            "error, a total or a mark for a missing value, correct or empty those cells."
        )
    if auc and auc.high < 0.5:
        yield (
            "Positive rows get the lower scores. If the scores speak for the other class, name it as the positive one."
        )
    yield from (f"{count:,} rows {_LEFT_OUT[name]}" for name, count in left_out.items() if count)
    # With `each`, a row may have a group in one column and none in another.
    counts = {part.title: int((part.codes < 0).sum()) - left_out["n_without_group"] for part in rows.groupings}
    if len(counts) > 1 and (listed := [f"{title}: {count:,}" for title, count in counts.items() if count]):
        yield f"Some rows lack a value in one sensitive column, and are in none of its groups: {listing(listed, 30)}."


def _stray_classes(rows: Rows) -> list[object]:
    """One such cell makes two classes three, and so changes what every gap means."""
    if len(rows.classes) <= 2:
        return []
    sides = (side for side in (rows.labels, rows.model.predictions) if side is not None)
    sizes = np.max([np.bincount(side, minlength=len(rows.classes)) for side in sides], axis=0)
    is_word = np.array([isinstance(name, str) for name in rows.classes])
    is_odd = is_word if sizes[is_word].sum() < sizes[~is_word].sum() else (sizes == 1) & (np.median(sizes) >= 10)
    return [rows.classes[place] for place in np.flatnonzero(is_odd & (sizes > 0))]


def marks_of_unknown(*groupings: Sequence[str]) -> Iterator[str]:
    """From their groups' names. NA can be a region and -1 a sex, so it stays a group until the user says otherwise."""
    parts = {part for names in groupings if names[2:] for name in names for part in name.split(", ")}
    if marks := sorted(part for part in parts if is_blank_mark(part.rpartition("=")[2])):
        yield (
            f"{listing(marks, 6)} counts as a group, and is in every gap. If it stands for an unknown group, leave it "
            f"out with --unknown={marks[0].rpartition('=')[2]} in `audit`, data.unknown in a run, or None in Python."
        )


def thin_groups(comparisons: Sequence[Comparison], classes_with_rows: int) -> Iterator[str]:
    tiny, lacking = [], []
    for part in comparisons:
        present = [(name, cases) for name, cases in zip(part.names, part.sizes, strict=True) if cases.any()]
        if len(present) == 1:
            yield f"Every row is in the group {present[0][0]!r}, so gaps between groups are undefined."
        for name, cases in present:
            few = np.flatnonzero((cases > 0) & (cases < TINY_CELL)).tolist()
            tiny += [f"{name} with label {part.classes[label]}: {cases[label]}" for label in few]
        lacking += [name for name, cases in present if np.count_nonzero(cases) < classes_with_rows]
    if tiny:
        yield f"Tiny groups, with fewer than {TINY_CELL} rows of a class: {listing(tiny, 6)}. Go by the intervals."
    if lacking:
        names = listing(lacking, 6)
        yield f"Some class has no rows in {names}. Rates without cases are undefined and left out of gaps."
