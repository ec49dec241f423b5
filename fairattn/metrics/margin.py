from fairattn.metrics.intervals import MARGIN, is_within_margin

__all__ = ["MARGIN", "is_within_margin"]
