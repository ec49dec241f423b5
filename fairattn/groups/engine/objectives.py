"""How well logits meet an objective on held-out rows. Rows near the threshold count for both sides."""

from collections.abc import Sequence

import numpy as np

from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.thresholds import soft_wins, spread
from fairattn.groups.selection import worst_and_mean
from fairattn.groups.weights import GroupRates


def attained(logits: np.ndarray, labels: np.ndarray, partitions: Sequence[np.ndarray], goal: Goal) -> float:
    """The mean over the partitions, each of which has a group for each row. Higher is better, so a gap is negative."""
    unit = spread(logits, labels)
    if goal.objective == "demographic-parity":
        flagged = soft_wins(logits, np.full(len(labels), goal.positive), unit)
        return -float(np.mean([np.ptp(GroupRates(groups, 0 * labels)(flagged)) for groups in partitions]))
    hits = soft_wins(logits, labels, unit)

    def within(partition: GroupRates) -> float:
        if goal.objective == "worst-group":
            return worst_and_mean(partition(hits))
        gaps = -partition.worst_by_class(-hits) - partition.worst_by_class(hits)
        return -(gaps[goal.positive] if goal.objective == "equal-opportunity" else gaps.mean())

    return float(np.mean([within(GroupRates(groups, labels)) for groups in partitions]))
