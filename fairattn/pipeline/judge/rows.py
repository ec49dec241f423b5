"""One target's test rows, with the three models' answers, and what is counted on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

import numpy as np
import pandas as pd

from fairattn.data.splits.parts import Split
from fairattn.groups.targets import Target
from fairattn.metrics.figures import GAPS, WORST_CLASS, WORST_GROUP, Counts, positive_classes
from fairattn.metrics.intervals import Estimate
from fairattn.metrics.sampled.outcomes import Outcomes, lifts_of
from fairattn.metrics.scores import area_difference, area_of
from fairattn.metrics.uncertainty.dependence import worth_of_a_row
from fairattn.metrics.uncertainty.paired import paired_differences
from fairattn.metrics.uncertainty.small_cells import too_small
from fairattn.runs.folder import ROLES
from fairattn.runs.split_audit import of_classes
from fairattn.support.columns import encode_groups

CORRECTED, MATCHED, PLAIN = range(len(ROLES))
Probabilities = Mapping[str, np.ndarray]  # by role


@dataclass(frozen=True, eq=False, kw_only=True)
class TestRows(Outcomes):
    """The models are in the order of ROLES. It counts what `Estimates` estimates, under the same names."""

    __test__ = False  # for pytest

    groups: np.ndarray  # -1 for a row without one
    probabilities: np.ndarray  # (models, rows, classes)
    group_names: Sequence[str]
    class_names: Sequence[str]

    @classmethod
    def of(
        cls, target: Target, test: Split, probabilities: Probabilities, classes: Sequence[str], positive: int | None
    ) -> Self:
        """One of several labels has two classes, and only the rows for which it is known."""
        chances = np.array([of_classes(probabilities[role], target)[target.rows(test.labels)] for role in ROLES])
        if (label := target.label) is not None:
            test, classes = test.of_label(label), (f"not {classes[label]}", classes[label])
        labels, (groups, names) = test.labels.astype(int), encode_groups(test.sensitive, len(test))
        lifts = lifts_of(labels, *chances[:PLAIN, np.arange(len(test)), labels]) if len(test) else None
        outcomes = (labels, chances.argmax(-1), len(classes), positive, test.units, lifts)
        return cls(*outcomes, groups=groups, probabilities=chances, group_names=names, class_names=classes)

    def on(self, rows: np.ndarray) -> Self:
        return replace(super().on(rows), groups=self.groups[rows], probabilities=self.probabilities[:, rows])

    @property
    def group_count(self) -> int:
        return max(1, int(self.groups.max()) + 1)

    def within(self, kept: np.ndarray) -> Self:
        """Only these cells (groups, classes) count."""
        return replace(self, groups=np.where(kept[self.groups, self.labels], self.groups, -1))

    def value(self, name: str, model: int) -> float | None:
        if name == WORST_CLASS:
            return replace(self, groups=np.zeros_like(self.groups)).value(WORST_GROUP, model)
        counts = Counts.of(self.labels, self.predictions[model], self.groups, (self.group_count, self.class_count))
        estimate = counts.figure(name, positive_classes(self.class_count, self.positive))
        return estimate.value if estimate else None

    def gain(self, name: str, model: int, opponent: int) -> Estimate | None:
        """Above 0 where `model` is better, which for a gap is lower."""
        first, second = ({0: self.predictions[n]} for n in ((opponent, model) if name in GAPS else (model, opponent)))
        return paired_differences(
            self.labels, self.groups, first, second, self.class_count, self.positive, figures=[name], units=self.units
        )[name]

    def too_small(self, by_class: bool) -> dict[tuple[int, int], int]:
        return too_small(self.groups, self.labels * by_class, self.units, self.right)

    def fewest_units(self, by_class: bool) -> int:
        """Of any group, or of any group's rows of one class."""
        units = np.arange(len(self)) if self.units is None else self.units
        rows = pd.DataFrame({"group": self.groups, "label": self.labels * by_class, "unit": units})[self.groups >= 0]
        return int(rows.groupby(["group", "label"]).unit.nunique().min())

    def scores(self, model: int) -> np.ndarray:
        """For each class. Of two, the log odds keep the order of rows whose larger probability has rounded to 1."""
        logs = np.log(self.probabilities[model].astype(float).clip(1e-300))
        return logs - logs[:, ::-1] if self.class_count == 2 else logs

    def misses(self, label: int, opponent: int) -> dict[str, Any]:
        """Of one class, by the corrected model and by an opponent."""
        members = self.labels == label
        missed = {ROLES[model]: int((members & ~self.right[model]).sum()) for model in (CORRECTED, opponent)}
        return {"class": self.class_names[label], "rows": int(members.sum()), **missed}

    def price(self) -> dict[str, Any]:
        """What the corrected model loses to the plain one at the same threshold, with both's `auc` and `misses`."""
        accuracy, auc, sizes = self.right.mean(1).tolist(), self._areas(), np.bincount(self.labels)
        price = {"accuracy": accuracy[MATCHED] - accuracy[CORRECTED], "auc": auc and auc["matched"] - auc["candidate"]}
        # Two classes are shown: the positive one, if there is one, and then those on which it loses most.
        added = np.bincount(self.labels, 1 * self.right[MATCHED] - self.right[CORRECTED])
        present = np.flatnonzero(sizes).tolist()
        shown = sorted(present, key=lambda label: (label != self.positive, -added[label], sizes[label]))
        return {"price": price, "auc": auc, "misses": [self.misses(label, MATCHED) for label in shown[:2]]}

    def _areas(self) -> dict[str, Any] | None:
        """Of more than two classes it is the mean over each class against the rest, and the loss has no interval."""
        if len(present := np.unique(self.labels)) < 2:
            return None
        mine, theirs, loss = self.scores(CORRECTED), self.scores(MATCHED), None
        if self.class_count == 2:
            present, worth = present[1:], worth_of_a_row(self.units, self.labels, self.predictions[:PLAIN])
            loss = area_difference(self.labels == 1, theirs[:, 1], mine[:, 1], worth)

        def mean_area(scores: np.ndarray) -> float:
            return fmean(area.value for label in present if (area := area_of(scores[:, label], self.labels == label)))

        return {"candidate": mean_area(mine), "matched": mean_area(theirs), "loss_interval": loss and [*loss.interval]}
