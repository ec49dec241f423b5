"""What an audit returns. Figures are fractions, and None where they are undefined."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from fairattn.errors import listing
from fairattn.metrics.intervals import Estimate, Interval

Bounded = tuple[float, float, float]  # a value, and the two ends of its interval


def bounded(estimate: Estimate | None) -> Bounded | None:
    return (estimate.value, estimate.low, estimate.high) if estimate else None


@dataclass(frozen=True)
class Cell:
    """The rows of one class, within a group or overall. Its interval holds for it alone."""

    label: Any
    n: int
    accuracy: float  # which is the class's recall
    interval: Interval
    precision: Bounded | None = None  # None where the class is never predicted, or that was not estimated
    auc: Bounded | None = None  # of the class against the rest. Only a verdict's audits have it


@dataclass(frozen=True)
class Band:
    """The rows whose scores lie from `low` to `high`, and how many of them are positive."""

    low: float
    high: float
    n: int
    mean_score: float
    positive_share: float
    interval: Interval


@dataclass(frozen=True)
class Group:
    """The rates are for the positive class, and None where there is none or they have no cases."""

    name: str
    n: int
    accuracy: float | None = None
    positive_rate: float | None = None  # the first name of the selection rate
    true_positive_rate: float | None = None
    false_positive_rate: float | None = None
    classes: tuple[Cell, ...] = ()
    false_negative_rate: float | None = None
    selection_rate: float | None = None
    selection_rate_ratio: float | None = None  # to the highest among the groups that this one is compared with
    precision: float | None = None
    base_rate: float | None = None
    auc: float | None = None
    bpsn_auc: float | None = None
    bnsp_auc: float | None = None
    calibration_error: float | None = None
    calibration: tuple[Band, ...] = ()
    intervals: dict[str, Interval | None] = field(default_factory=dict, hash=False)  # each holds for it alone


@dataclass(frozen=True)
class ClassGap:
    """The true-positive rate of one class in the group where it is highest, minus that where it is lowest."""

    label: Any
    gap: float
    interval: Interval
    highest: str
    lowest: str


@dataclass(frozen=True, kw_only=True)
class Audit:
    accuracy: float | None  # None only for scores without a threshold
    worst_class_accuracy: float | None
    worst_group_accuracy: float | None
    demographic_parity: float | None
    equal_opportunity: float | None
    equalized_odds: float | None
    equalized_odds_max: float | None
    accuracy_gap: float | None
    tpr_gap_rms: float | None
    selection_rate_ratio: float | None
    auc: float | None = None
    worst_group_auc: float | None = None
    worst_bpsn_auc: float | None = None
    worst_bnsp_auc: float | None = None
    calibration_error: float | None = None
    tpr_gaps: tuple[ClassGap, ...]  # of the classes that occur in two groups or more
    n: int
    n_units: int  # the people or things that the rows are of, which is what the intervals count
    positive: Any
    threshold: float | None  # where the predictions were made from the scores
    groups: tuple[Group, ...]
    classes: tuple[Cell, ...]
    intervals: dict[str, Interval | None]
    by_column: dict[str, dict[str, Bounded | None]] | None  # with `each`
    differences: dict[str, Bounded | None] | None  # this model minus the one in `against`
    n_without_label: int  # lacking a label or a prediction; in no figure
    n_without_group: int  # in no figure of groups
    n_without_score: int  # in no figure of scores
    n_without_against: int  # in no difference
    unanswered: dict[str, dict[str, int]]  # labelled rows without a prediction, score or `against`, by group
    n_excluded: int = 0  # by the command's --where
    annotated_rows: int | None = None  # those that `groups=` gives a group
    is_estimated: bool = False  # whether the groups' rows and figures are estimated from those
    warnings: tuple[str, ...]

    def with_warnings(self, messages: Sequence[str]) -> "Audit":
        return replace(self, warnings=(*self.warnings, *messages))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class LabelAudits:
    """Of a model that gives several labels to a row."""

    labels: dict[Any, Audit]

    @property
    def warnings(self) -> tuple[str, ...]:
        """One that holds for several labels comes once."""
        owners: dict[str, list[Any]] = {}
        for name, audit in self.labels.items():
            for message in audit.warnings:
                owners.setdefault(message, []).append(name)
        return tuple(
            message if len(names) == len(self.labels) else f"For {listing(names, 6)}: {message}"
            for message, names in owners.items()
        )

    def to_dict(self) -> dict[str, Any]:
        labels = {str(name): audit.to_dict() for name, audit in self.labels.items()}
        return {"labels": labels, "warnings": self.warnings}
