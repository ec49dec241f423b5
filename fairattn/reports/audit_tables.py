"""A whole audit as tables and sentences, for the terminal and its page."""

from collections.abc import Sequence
from typing import Any

from fairattn.reports.tables import FIGURES, Table, class_gaps_table, groups_table, percent, span

Record = dict[str, Any]

TITLES = FIGURES | {
    "selection_rate_ratio": "Selection rates, lowest over highest",
    "auc": "AUC",
    "worst_group_auc": "Lowest AUC within a group",
    "worst_bpsn_auc": "Lowest BPSN AUC",
    "worst_bnsp_auc": "Lowest BNSP AUC",
    "calibration_error": "Calibration error",
}
_RATES = {
    "selection_rate": "Selected",
    "false_positive_rate": "False positives",
    "false_negative_rate": "False negatives",
    "precision": "Precision",
}
_OF_SCORES = {"auc": "AUC", "bpsn_auc": "BPSN AUC", "bnsp_auc": "BNSP AUC", "calibration_error": "Calibration error"}
_BY_COLUMN = {
    "worst_group_accuracy": "Worst group",
    "demographic_parity": "DP",
    "equal_opportunity": "EOp",
    "equalized_odds": "EOd",
    "worst_group_auc": "Lowest AUC",
}


def with_interval(value: float | None, interval: Sequence[float] | None) -> str:
    return percent(value) + (f" ({span(interval)})" if interval else "")


def has_predictions(audit: Record) -> bool:
    return audit["accuracy"] is not None


def has_rates(audit: Record) -> bool:
    return has_predictions(audit) and audit["positive"] is not None and bool(audit["groups"])


def has_scores(audit: Record) -> bool:
    return "auc" in audit["intervals"]


def opening(audit: Record) -> str:
    """Which rows were read, and what counts as positive."""
    source = audit["source"]
    sentences = [f"{audit['n']:,} rows."]
    if audit["n_units"] < audit["n"]:
        sentences.append(f"They are of {audit['n_units']:,} units in {source['unit']}, and the intervals count those.")
    if source["where"]:
        sentences.append(f"{audit['n_excluded']:,} more are left out by keeping {' and '.join(source['where'])}.")
    if source["label_threshold"] is not None:
        sentences.append(f"A row's class is 1 where {source['label']} is {source['label_threshold']:g} or more.")
    if audit["positive"] is not None:
        sentences.append(f"The positive class is {audit['positive']}, in the column {source['label']}.")
    if audit["threshold"] is not None:
        sentences.append(f"A row is predicted positive where {source['score']} is {audit['threshold']:g} or more.")
    elif source["score"] and source["prediction"]:
        sentences.append(f"Predictions are from the column {source['prediction']}, and scores from {source['score']}.")
    if audit["by_column"]:
        sentences.append("A figure between groups is that of the worst sensitive column.")
    return " ".join(sentences)


def figures_table(audit: Record) -> Table:
    shown = [name for name in TITLES if name in audit["intervals"]]
    if not has_predictions(audit):
        shown = shown[shown.index("auc") :]
    # These two have no meaning without a positive class, or without probabilities.
    shown = [
        name for name in shown if audit[name] is not None or name not in ("selection_rate_ratio", "calibration_error")
    ]
    rows = [[TITLES[name], percent(audit[name]), span(audit["intervals"][name])] for name in shown]
    return Table(["Figure", "%", "95% interval"], rows)


def _estimates(group: Record, names: Sequence[str]) -> list[str]:
    return [with_interval(group[name], group["intervals"].get(name)) for name in names]


def rates_table(audit: Record) -> Table:
    rows = [
        [group["name"], f"{group['n']:,}", *_estimates(group, list(_RATES)), percent(group["selection_rate_ratio"])]
        for group in audit["groups"]
    ]
    return Table(["Group", "Rows", *(f"{title} %" for title in _RATES.values()), "Selection ratio %"], rows)


def scores_table(audit: Record) -> Table:
    names = [name for name in _OF_SCORES if name != "calibration_error" or audit[name] is not None]
    rows = [[group["name"], f"{group['n']:,}", *_estimates(group, names)] for group in audit["groups"]]
    return Table(["Group", "Rows", *(f"{_OF_SCORES[name]} %" for name in names)], rows)


def columns_table(audit: Record) -> Table:
    names = [name for name in _BY_COLUMN if audit[name] is not None]
    rows = [
        [column, *(with_interval(found[name][0], found[name][1:]) if found[name] else percent(None) for name in names)]
        for column, found in audit["by_column"].items()
    ]
    return Table(["Column", *(f"{_BY_COLUMN[name]} %" for name in names)], rows)


def differences_table(audit: Record) -> Table:
    def cells(name: str, value: float, low: float, high: float) -> list[str]:
        is_higher_better = name == "auc" or name.endswith("accuracy")
        reading = "noise" if low <= 0 <= high else "better" if (low > 0) == is_higher_better else "worse"
        return [f"{100 * value:+.1f}", span((low, high)), reading]

    rows = [
        [TITLES[name], *(cells(name, *found) if found else [percent(None), "", ""])]
        for name, found in audit["differences"].items()
    ]
    return Table([f"This model minus {audit['source']['against']}", "Points", "95% interval", "This model is"], rows)


def requirements_table(checks: Sequence[Record]) -> Table:
    rows = [
        [
            check["requirement"],
            check["tested"],
            "passed" if check["passed"] else "FAILED",
            "undefined" if check["value"] is None else f"{check['value']:.4f}",
            " to ".join(f"{end:.4f}" for end in check["interval"] or ()),
        ]
        for check in checks
    ]
    return Table(["Requirement", "Tested on the", "Result", "Value", "95% interval"], rows, text_columns=3)


def gate_sentence(checks: Sequence[Record]) -> str:
    if failed := [check for check in checks if not check["passed"]]:
        reasons = (
            f"{check['requirement']} "
            f"({check['unmeasured'] or ('undefined' if check['value'] is None else 'on its ' + check['tested'])})"
            for check in failed
        )
        return f"Not met: {', '.join(reasons)}."
    if unsure := [check["requirement"] for check in checks if not check["passes_on_interval"]]:
        return f"Every requirement is met, but the interval reaches past the limit for {', '.join(unsure)}."
    return "Every requirement is met, by the whole interval too."


def audit_parts(audit: Record) -> list[Table | str]:
    parts: list[Table | str] = [opening(audit), figures_table(audit)]
    if audit["by_column"]:
        parts.append(columns_table(audit))
    if has_predictions(audit):
        parts.append(groups_table(audit))
    if len(audit["classes"]) > 2 and audit["tpr_gaps"]:
        parts.append(class_gaps_table(audit))
    if has_rates(audit):
        parts.append(rates_table(audit))
    if has_scores(audit) and audit["groups"]:
        parts.append(scores_table(audit))
    if audit["differences"]:
        parts.append(differences_table(audit))
    if checks := audit["requirements"]:
        parts.append(requirements_table(checks))
        if all(check["passed"] for check in checks):
            parts.append(gate_sentence(checks))
        if any(check["tested"] == "value" for check in checks):
            parts.append("--require tests a figure's value. To test its whole interval, use --require-interval.")
    return parts
