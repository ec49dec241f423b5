"""A run of `fit` or `repair` beside its plain opponent, as tables and sentences."""

from statistics import fmean
from typing import Any

from fairattn.reports.tables import FIGURES, Table, cells_of, percent, significant, span
from fairattn.runs.result import Result

MOST_CELLS = 24
# What 100 group labels gained over the tasks of `make suite`, as a share of the way from the worst to the mean group.
SHARE_GAINED_BY_LABELS = 0.4
_COMPARED = ("accuracy", "worst_class_accuracy", "worst_group_accuracy", "equalized_odds")


def verdict_title(verdict: dict[str, Any]) -> str:
    return f"Verdict: {verdict['outcome'].replace('_', ' ')}."


def verdict_line(verdict: dict[str, Any]) -> str:
    return f"{verdict_title(verdict)} {verdict['text']}"


def both_figures(record: dict[str, Any]) -> Table:
    audits = record["test"], record["plain"]
    rows = [
        [FIGURES[name], *(f"{percent(audit[name])} ({span(audit['intervals'][name])})" for audit in audits)]
        for name in _COMPARED
        if all(audit.get(name) is not None for audit in audits)
    ]
    return Table(["Test, % (95% interval)", *map(str.capitalize, record["verdict"]["models"])], rows)


def paired_cells(record: dict[str, Any]) -> tuple[list[tuple[str, dict[str, Any], dict[str, Any]]], int]:
    """Each group and class under both models, and how many were left out as neither model's lowest."""
    pairs = zip(cells_of(record["test"]), cells_of(record["plain"]), strict=True)
    cells = [
        (f"{group}, " * bool(record["test"]["groups"]) + f"class {ours['label']}", ours, theirs)
        for (group, ours), (_, theirs) in pairs
    ]
    if len(cells) > MOST_CELLS:
        cells.sort(key=lambda cell: min(cell[1]["accuracy"], cell[2]["accuracy"]))
    return cells[:MOST_CELLS], max(0, len(cells) - MOST_CELLS)


def how_it_was_made(result: Result) -> str:
    record, cost = result.record, result.cost
    rows, method = record["group_label_rows"], record["method"]
    features = f"Groups came from {method['encoder']} ({method['encoder_origin']}). " if "encoder" in method else ""
    return (
        f"Chosen on validation: {method['chosen']}. {features}"
        f"Group labels read: {f'{rows:,} rows' if rows else 'none'}. All candidates together took "
        f"{significant(cost['seconds'])} seconds, {significant(cost['flops'] / 1e12)} TFLOPs and "
        f"{significant(cost['energy_wh'])} Wh ({cost['energy_source']})."
    )


def labels_hint(record: dict[str, Any]) -> list[str]:
    """What --use-groups might gain, where the data have group labels and none were read."""
    unread = sum(split.get("rows_with_unread_group", 0) for split in record["data"]["splits"].values())
    if record["group_label_rows"] or not unread or len(record["test"]["groups"]) < 2:
        return []
    if record["task"] == "repair":  # the figure below was measured for `fit`
        return [f"{unread:,} rows have group labels that were not read. --use-groups 100 aims the repair at them."]
    rates = [cell["accuracy"] for _, cell in cells_of(record["test"])]
    gap = 100 * (fmean(rates) - min(rates))
    gain = round(SHARE_GAINED_BY_LABELS * gap)
    likely = f"about {gain} points" if gain > 1 else "a point at most"
    return [
        f"{unread:,} rows have group labels that were not read. --use-groups 100 would likely add {likely} to the "
        f"worst group: it is {gap:.1f} points below the mean group, and in our benchmark 100 labels gained about "
        f"{SHARE_GAINED_BY_LABELS:.0%} of that distance."
    ]


def where_the_models_are(result: Result) -> str:
    ours, theirs = result.record["verdict"]["models"]
    return f"The {ours} model is {result.path / 'model'}." + (
        f" The {theirs} one is {result.path / 'plain'}." if (result.path / "plain").is_dir() else ""
    )


def verdict_summary(result: Result) -> list[Table | str]:
    record, (cells, hidden) = result.record, paired_cells(result.record)
    rows = [
        [name, f"{ours['n']:,}", percent(ours["accuracy"]), percent(theirs["accuracy"])] for name, ours, theirs in cells
    ]
    return [
        verdict_line(record["verdict"]),
        *(f"Warning: {warning}" for warning in record["method"].get("warnings", [])),
        both_figures(record),
        Table(["Accuracy, %", "Rows", *map(str.capitalize, record["verdict"]["models"])], rows),
        *[f"These are the lowest. result.json has {hidden:,} more."] * bool(hidden),
        how_it_was_made(result),
        *labels_hint(record),
        where_the_models_are(result),
    ]
