"""The audit as a page for a reader who does not code."""

from dataclasses import dataclass
from typing import Any

from fairattn.reports import audit_tables as tables
from fairattn.reports.audit_tables import Record
from fairattn.reports.labels import audited_labels
from fairattn.reports.pages import render
from fairattn.reports.tables import class_gaps_table, groups_table, percent
from fairattn.support.version import __version__

MOST_PLOTTED = 30
_RATES = {
    "false_positive_rate": ("False alarms", "Of the rows that are not positive, the share that the model calls so."),
    "false_negative_rate": ("Misses", "Of the rows that are positive, the share that the model does not find."),
    "selection_rate": ("Selected", "Of all rows, the share that the model calls positive."),
    "precision": ("Precision", "Of the rows that the model calls positive, the share that are."),
    "base_rate": ("Truly positive", "Of all rows, the share labelled positive. The model plays no part in it."),
}
_ACCURACY = {"accuracy": ("Accuracy", "Of all rows, the share that the model gets right.")}
_AREAS = {
    "auc": ("Within the group (AUC)", "Both rows are from the group."),
    "bpsn_auc": (
        "The group's negative rows (BPSN AUC)",
        "The positive row is from outside the group. Low means that the group scores too high.",
    ),
    "bnsp_auc": (
        "The group's positive rows (BNSP AUC)",
        "The negative row is from outside the group. Low means that the group scores too low.",
    ),
}
_GAPS = {
    "equalized_odds_max": (
        "rate of misses or of false alarms",
        {"false_negative_rate": " misses", "false_positive_rate": " false alarms"},
    ),
    "demographic_parity": ("share that is selected", {"selection_rate": ""}),
}


@dataclass(frozen=True)
class Panel:
    title: str
    meaning: str
    rows: list[tuple[str, float | None, tuple[float, float] | None]]


def _panels(groups: list[Record], kinds: dict[str, tuple[str, str]]) -> list[Panel]:
    return [
        Panel(*words, [(group["name"], group[name], group["intervals"].get(name)) for group in groups])
        for name, words in kinds.items()
    ]


def _ends(audit: Record, kinds: dict[str, str]) -> str:
    """The two groups that make the widest gap in these rates. Groups of different columns are never compared."""
    if audit["by_column"] or not tables.has_rates(audit):
        return ""
    found = []
    for kind, noun in kinds.items():
        rates = sorted((group[kind], group["name"]) for group in audit["groups"] if group[kind] is not None)
        (low, lowest), (high, highest) = rates[0], rates[-1]
        found.append((high - low, f", from {percent(low)}%{noun} in {lowest} to {percent(high)}% in {highest}"))
    width, words = max(found)
    return words if width else ""


def _findings(audit: Record) -> list[str]:
    """Whether a gap is real is read from its own interval, which allows for the number of groups."""
    sentences = []
    if tables.has_predictions(audit):
        sentences.append(f"The model is right on {percent(audit['accuracy'])}% of the rows.")
    cells = [(cell["accuracy"], group["name"], cell) for group in audit["groups"] for cell in group["classes"]]
    if cells:
        accuracy, name, cell = min(cells, key=lambda found: found[0])
        sentences.append(
            f"It does worst on rows of class {cell['label']} in the group {name}: right on {percent(accuracy)}% of "
            f"{cell['n']:,}."
        )
    for name, (rate, kinds) in _GAPS.items():
        if audit[name] is not None:
            low, high = audit["intervals"][name]
            reading = (
                f"That is more than chance: the true gap is likely between {percent(low)} and {percent(high)} points."
                if low > 0
                else f"That may be chance, but these rows cannot rule out a true gap of {percent(high)} points."
            )
            gap = f"{percent(audit[name])} points{_ends(audit, kinds)}"
            sentences.append(f"The {rate} differs between groups by up to {gap}. {reading}")
    if audit["auc"] is not None:
        sentences.append(f"A positive row scores above a negative one {percent(audit['auc'])}% of the time.")
    return sentences


def _calibration(audit: Record, groups: list[Record]) -> dict[str, Any] | None:
    """One axis of scores for all groups. Only for probabilities is the diagonal the ideal."""
    bands = [band for group in groups for band in group["calibration"]]
    if not bands:
        return None
    is_probability = audit["calibration_error"] is not None
    means = [band["mean_score"] for band in bands]
    low, high = (0, 1) if is_probability else (min(means), max(means))
    return {"low": low, "high": high, "width": high - low or 1, "is_probability": is_probability}


def _labels_page(audit: Record, name: str) -> str:
    details = {label: [*_findings(own), *tables.audit_parts(own)] for label, own in audit["labels"].items()}
    values = {"parts": audited_labels(audit), "warnings": audit["warnings"], "details": details}
    return render("audit_labels.html", title=f"Fairness audit of {name}", **values)


def audit_page(audit: Record, name: str) -> str:
    if "labels" in audit:
        return _labels_page(audit, name)
    largest = {id(group) for group in sorted(audit["groups"], key=lambda group: -group["n"])[:MOST_PLOTTED]}
    groups = [group for group in audit["groups"] if id(group) in largest]
    has_rates, has_areas = tables.has_rates(audit), tables.has_scores(audit) and bool(groups)
    has_predictions = tables.has_predictions(audit)
    details = {
        "By sensitive column": audit["by_column"] and tables.columns_table(audit),
        "Rates by group": has_rates and tables.rates_table(audit),
        "Scores by group": has_areas and tables.scores_table(audit),
        "Accuracy by group and class": has_predictions and groups_table(audit),
        "Gaps by class": len(audit["classes"]) > 2 and audit["tpr_gaps"] and class_gaps_table(audit),
    }
    return render(
        "audit.html",
        title=f"Fairness audit of {name}",
        opening=tables.opening(audit),
        findings=_findings(audit),
        warnings=audit["warnings"],
        gate=audit["requirements"] and tables.gate_sentence(audit["requirements"]),
        requirements=tables.requirements_table(audit["requirements"]),
        groups=groups,
        unplotted=len(audit["groups"]) - len(groups),
        rates=_panels(groups, (_RATES if has_rates else {}) | _ACCURACY) if has_predictions and groups else [],
        ratio=audit["selection_rate_ratio"],
        ratio_interval=audit["intervals"]["selection_rate_ratio"],
        areas=_panels(groups, _AREAS) if has_areas else [],
        calibration=_calibration(audit, groups),
        differences=audit["differences"] and tables.differences_table(audit),
        figures=tables.figures_table(audit),
        details={title: table for title, table in details.items() if table},
        version=__version__,
    )
