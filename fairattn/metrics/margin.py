"""When a difference between two models is too small to matter."""

from fairattn.metrics.intervals import Estimate

MARGIN = 0.03


def is_within_margin(difference: Estimate) -> bool:
    return difference.low >= -MARGIN and difference.high <= MARGIN
