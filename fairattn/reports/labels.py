"""Models and audits of several labels, each as one table with a row for every label."""

from fairattn.reports.audit_tables import estimates_table, gate_sentence, requirements_table
from fairattn.reports.tables import FIGURES, Parts, Record, Table, percent, span

_SHOWN = {"auc": "AUC", "accuracy": "Accuracy", "worst_group_accuracy": "Worst group", "equalized_odds": "EOd"}


def _rates(audit: Record | None) -> list[str]:
    """AUC, recall, the false-positive rate and precision."""
    cells = {cell["label"]: cell for cell in audit["classes"]} if audit else {}
    if not audit or len(cells) < 2:
        return [""] * 4
    negatives, positives = cells[0], cells[1]
    hits, false = positives["accuracy"] * positives["n"], (1 - negatives["accuracy"]) * negatives["n"]
    precision = hits / (hits + false) if hits + false else None
    return list(map(percent, (audit["auc"], positives["accuracy"], 1 - negatives["accuracy"], precision)))


def _fairness(entry: Record) -> list[str]:
    if entry["verdict"]["outcome"] == "unverified":
        return ["", ""]
    gain, levels = entry["verdict"]["gain_over_matched"], entry["verdict"]["levels"]
    figures = (percent(levels[role]) for role in ("plain", "candidate"))
    return [" / ".join(figures), f"{100 * gain['value']:+.1f} ({span((gain['low'], gain['high']))})"]


def labels_table(record: Record) -> Table:
    """Of a run with a verdict."""
    has_groups, (candidate, plain) = record["verdict"]["outcome"] != "unverified", record["verdict"]["models"]
    ships = {"candidate": candidate, "matched": f"{plain}, same threshold", "plain": plain}
    header = ["Label", "Its own verdict", "Ships", "Positives", "AUC", "Recall", "FPR", "Precision"]
    rows = []
    for name, entry in record["labels"].items():
        outcome = "too rare" if entry["verdict"].get("is_too_rare") else entry["verdict"]["outcome"].replace("_", " ")
        row = [name, outcome, ships[entry["shipped"]], f"{entry['positives']:,}", *_rates(entry["test"])]
        rows.append(row + _fairness(entry) if has_groups else row)
    if has_groups:
        verdicts = (entry["verdict"] for entry in record["labels"].values())
        figure = next(verdict["figure"] for verdict in verdicts if verdict["outcome"] != "unverified")
        header += [f"{_SHOWN.get(figure, FIGURES[figure])}: {plain} / {candidate}", "Gain, same threshold"]
    return Table(header, rows, text_columns=3)


def audits_table(labels: dict[str, Record]) -> Table:
    shown = {key: title for key, title in _SHOWN.items() if any(audit[key] is not None for audit in labels.values())}
    return estimates_table("Label", list(labels.items()), shown)


def audited_labels(audit: Record) -> Parts:
    opening = f"{len(audit['labels']):,} labels. Each 95% interval holds for its label alone."
    parts: Parts = [opening, audits_table(audit["labels"])]
    if checks := audit.get("requirements"):
        failed = [check for check in checks if not check["passed"]]
        parts.append(requirements_table(failed) if failed else gate_sentence(checks))
    return parts
