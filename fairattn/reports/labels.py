"""Models and audits of several labels, each as one table with a row for every label."""

from typing import Any

from fairattn.reports.audit_tables import gate_sentence, requirements_table, with_interval
from fairattn.reports.tables import FIGURES, Table, percent, span

Record = dict[str, Any]
_SHOWN = {"auc": "AUC", "accuracy": "Accuracy", "worst_group_accuracy": "Worst group", "equalized_odds": "EOd"}


def _class(audit: Record, label: int) -> Record | None:
    return next((cell for cell in audit["classes"] if cell["label"] == label), None)


def _rates(audit: Record | None) -> list[str]:
    """AUC, recall, the false-positive rate and precision."""
    if not audit or not (positives := _class(audit, 1)) or not (negatives := _class(audit, 0)):
        return [""] * 4
    found, false = positives["accuracy"] * positives["n"], (1 - negatives["accuracy"]) * negatives["n"]
    precision = found / (found + false) if found + false else None
    return list(map(percent, (audit["auc"], positives["accuracy"], 1 - negatives["accuracy"], precision)))


def labels_table(record: Record) -> Table:
    """Of a run with a verdict."""
    has_groups, (candidate, plain) = record["verdict"]["outcome"] != "unverified", record["verdict"]["models"]
    ships = {"candidate": candidate, "matched": f"{plain}, same threshold", "plain": plain}

    def row(name: str, entry: Record) -> list[str]:
        verdict = entry["verdict"]
        outcome = "too rare" if verdict.get("is_too_rare") else verdict["outcome"].replace("_", " ")
        fairness = ["", ""]
        if verdict["outcome"] != "unverified":
            gain = verdict["gain_over_matched"]
            figures = (percent(entry[role][verdict["figure"]]) for role in ("plain", "candidate"))
            fairness = [" / ".join(figures), f"{100 * gain['value']:+.1f} ({span((gain['low'], gain['high']))})"]
        own = [name, outcome, ships[entry["shipped"]], f"{entry['positives']:,}", *_rates(entry["test"])]
        return own + fairness * has_groups

    header = ["Label", "Its own verdict", "Ships", "Positives", "AUC", "Recall", "FPR", "Precision"]
    if has_groups:
        figure = next(
            e["verdict"]["figure"] for e in record["labels"].values() if e["verdict"]["outcome"] != "unverified"
        )
        header += [
            f"{_SHOWN.get(figure, FIGURES[figure])}: {plain} / {candidate}",
            "Gain, same threshold",
        ]
    return Table(header, [row(name, entry) for name, entry in record["labels"].items()], text_columns=3)


def audits_table(labels: dict[str, Record]) -> Table:
    names = [name for name in _SHOWN if any(audit[name] is not None for audit in labels.values())]
    rows = [
        [label, f"{audit['n']:,}", *(with_interval(audit[name], audit["intervals"].get(name)) for name in names)]
        for label, audit in labels.items()
    ]
    return Table(["Label", "Rows", *(f"{_SHOWN[name]} %" for name in names)], rows)


def audited_labels(audit: Record) -> list[Table | str]:
    parts: list[Table | str] = [
        f"{len(audit['labels']):,} labels. Each 95% interval holds for its label alone.",
        audits_table(audit["labels"]),
    ]
    if checks := audit.get("requirements"):
        failed = [check for check in checks if not check["passed"]]
        parts.append(requirements_table(failed) if failed else gate_sentence(checks))
    return parts
