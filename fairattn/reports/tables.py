"""Results as tables of text, for the terminal, Markdown and HTML alike."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

FIGURES = {
    "accuracy": "Accuracy",
    "worst_class_accuracy": "Worst-class accuracy",
    "worst_group_accuracy": "Worst-group accuracy",
    "demographic_parity": "Demographic parity gap (DP)",
    "equal_opportunity": "Equal opportunity gap (EOp)",
    "equalized_odds": "Equalized odds, mean gap (EOd)",
    "equalized_odds_max": "Equalized odds, larger gap",
    "accuracy_gap": "Accuracy gap",
    "tpr_gap_rms": "True-positive-rate gaps, root mean square",
}
NO_GROUPS = (
    "The test rows have no sensitive column, so these figures cannot show how any group of people fares. A model can "
    "do well on every class and every inferred group and still fail one. A few hundred labelled test rows would tell."
)
_MARKDOWN = re.compile(r"([\\`*\[\]<>|&~!#$]|(?<![^\W_])_|_(?![^\W_]))")


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the others hold numbers

    def to_markdown(self) -> str:
        rule = ["---" if place < self.text_columns else "--:" for place in range(len(self.header))]
        lines = [list(map(markdown_text, self.header)), rule, *(list(map(markdown_text, row)) for row in self.rows)]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown_text(text: object) -> str:
    return _MARKDOWN.sub(r"\\\1", " ".join(str(text).split()))


def percent(value: float | None) -> str:
    return "undefined" if value is None else f"{100 * value:.1f}"


def span(interval: Sequence[float] | None) -> str:
    return "" if interval is None else f"{percent(interval[0])} to {percent(interval[1])}"


def significant(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.001 or value == 0 else "<0.001"


def figure(value: float | None) -> str:
    """A score of any size or sign, to four digits."""
    return "undefined" if value is None else f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def labels_used(record: dict[str, Any]) -> str:
    rows = record["group_label_rows"]
    return record["group_labels"] + (f", of {rows:,} rows" if rows else "")


def figures_table(audit: dict[str, Any]) -> Table:
    shown = [name for name in FIGURES if name in audit and (audit["groups"] or audit[name] is not None)]
    rows = [[FIGURES[name], percent(audit[name]), span(audit["intervals"][name])] for name in shown]
    return Table(["Figure", "%", "95% interval"], rows)


def cells_of(audit: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Each (group, class) with rows, or each class where there are no groups."""
    groups = audit["groups"] or [{"name": "all", "classes": audit["classes"]}]
    return [(group["name"], cell) for group in groups for cell in group["classes"]]


def groups_table(audit: dict[str, Any]) -> Table:
    rows = [
        [name, str(cell["label"]), f"{cell['n']:,}", percent(cell["accuracy"]), span(cell["interval"])]
        for name, cell in cells_of(audit)
    ]
    return Table(["Group", "Class", "Rows", "Accuracy %", "95% interval"], rows, text_columns=2)


def class_gaps_table(audit: dict[str, Any]) -> Table:
    rows = [
        [
            str(gap["label"]),
            *([gap["highest"], gap["lowest"]] if gap["gap"] else ["", ""]),
            percent(gap["gap"]),
            span(gap["interval"]),
        ]
        for gap in audit["tpr_gaps"]
    ]
    return Table(["Class", "Found most in", "Found least in", "Gap %", "95% interval"], rows, text_columns=3)


def cost_table(cost: dict[str, Any]) -> Table:
    def row(name: str, part: dict[str, Any]) -> list[str]:
        return [name, *map(significant, (part["seconds"], part["flops"] / 1e12, part["energy_wh"], part["co2_g"]))]

    stages = [row(("shared: " if stage["shared"] else "") + stage["name"], stage) for stage in cost["stages"]]
    totals = [row("own", cost["own"])] * bool(cost["shared"]["seconds"]) + [row("total", cost)]
    return Table(["Stage", "Seconds", "TFLOPs", f"Wh ({cost['energy_source']})", "g CO2"], stages + totals)


def audit_summary(audit: dict[str, Any]) -> list[Table | str]:
    positive = "" if audit["positive"] is None else f" The positive class is {audit['positive']}."
    parts: list[Table | str] = [f"{audit['n']:,} rows.{positive}", figures_table(audit), groups_table(audit)]
    if len(audit["classes"]) > 2 and audit.get("tpr_gaps"):
        parts.append(class_gaps_table(audit))
    return parts if audit["groups"] else [*parts, NO_GROUPS]
