"""Requirements such as "equalized_odds<=0.1", on which a release can be gated."""

import operator
import re
from dataclasses import dataclass
from typing import Any

from fairattn.errors import FairattnError, listing, suggestion
from fairattn.metrics.audit import DECISION_FIGURES, SCORE_FIGURES
from fairattn.metrics.figures import GAPS
from fairattn.metrics.results import Audit
from fairattn.metrics.uncertainty.paired import ALL_FIGURES

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
DIFFERENCE = "differences."
_NAMES = (*DECISION_FIGURES, *SCORE_FIGURES, *(DIFFERENCE + name for name in (*ALL_FIGURES, "auc")))
_SHORT = {"dp": "demographic_parity", "eop": "equal_opportunity", "eod": "equalized_odds"}
_OUTPUTS = {"prediction": "a prediction", "score": "a score", "against": "the other model's output"}
_RATES = {  # that each group must have, for a figure to speak of it
    **{name: rates for name, rates in GAPS.items() if "true_positive_rate" in rates},
    "worst_group_auc": ("auc",),
    "worst_bpsn_auc": ("bpsn_auc",),
    "worst_bnsp_auc": ("bnsp_auc",),
}
_FORM = re.compile(r"\s*([\w.-]+)\s*(<=|>=|<|>)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(%?)\s*")


@dataclass(frozen=True)
class Requirement:
    figure: str
    comparison: str
    limit: float
    on_interval: bool = False  # then every value in the 95% interval has to meet the limit

    @classmethod
    def parse(cls, text: str, on_interval: bool = False) -> "Requirement":
        if not (match := _FORM.fullmatch(text.casefold())):
            raise FairattnError(
                f"Cannot read the requirement {text!r}. Write a figure, one of <=, >=, < and >, and a number, all in "
                'quotes: --require "equalized_odds<=0.1".'
            )
        prefix, dot, name = match[1].replace("-", "_").rpartition(".")
        figure, limit = prefix + dot + _SHORT.get(name, name), round(float(match[3]) / (100 if match[4] else 1), 12)
        if figure not in _NAMES:
            raise FairattnError(f"The audit has no figure {match[1]!r} to require. {suggestion(figure, _NAMES)}")
        if not (-1 if dot else 0) <= limit <= 1:  # the tables show percent, and "<=10" would always pass
            raise FairattnError(
                f"In {text!r} the limit is out of range: figures are fractions. For ten points write 0.1 or 10%."
            )
        return cls(figure, match[2], limit, on_interval)

    def check(self, audit: Audit) -> dict[str, Any]:
        """A figure passes only if it was measured on every labelled row and in every group."""
        unmeasured = self._unmeasured(audit)
        if self.figure.startswith(DIFFERENCE):
            value, *interval = (audit.differences or {}).get(self.figure.removeprefix(DIFFERENCE)) or (None,)
        else:
            value, interval = getattr(audit, self.figure), list(audit.intervals.get(self.figure) or ())

        def meets(numbers: list[Any]) -> bool:
            if unmeasured or value is None:
                return False
            # Rounded, because 0.8 - 0.7 is a little more than 0.1.
            return all(COMPARISONS[self.comparison](round(n, 12), self.limit) for n in numbers)

        return {
            "requirement": f"{self.figure}{self.comparison}{self.limit:g}",
            "tested": "interval" if self.on_interval else "value",
            "passed": meets(interval if self.on_interval else [value]),
            "unmeasured": unmeasured,
            "value": value,
            "interval": interval or None,
            "passes_on_value": meets([value]),
            "passes_on_interval": meets(interval),
        }

    def _unmeasured(self, audit: Audit) -> str | None:
        name = self.figure.removeprefix(DIFFERENCE)
        is_read = {"prediction": True, "score": name in SCORE_FIGURES, "against": name != self.figure}
        for output in filter(is_read.get, is_read):
            if lacking := audit.unanswered.get(output):
                counts = listing((f"{group}: {count:,}" for group, count in lacking.items()), 6)
                return f"rows without {_OUTPUTS[output]} in {counts}"
        columns = [title for title, each in (audit.by_column or {}).items() if name in each and each[name] is None]
        needed = _RATES.get(name, ()) if audit.positive is not None else ()
        groups = [group.name for group in audit.groups if any(getattr(group, rate) is None for rate in needed)]
        return f"undefined for {listing(columns or groups, 6)}" if columns or groups else None
