"""report.html for a run with a verdict: what to ship, how each group fares, and what was found."""

from typing import Any

from fairattn.reports import plots
from fairattn.reports.identity import identity_parts, what_was_protected
from fairattn.reports.labels import labels_table
from fairattn.reports.pages import render
from fairattn.reports.tables import FIGURES, Table, groups_table, percent
from fairattn.reports.verdict import (
    errors_by_group,
    figures_side_by_side,
    how_it_was_made,
    labels_hint,
    model_names,
    operating_point,
    verdict_line,
    verdict_title,
    with_shipped,
)
from fairattn.runs.result import Result

_SOURCES = {
    "labels": "The labels of a few rows gave a guess for the other rows, which only shapes the model.",
    "clusters": "Without group labels, the rows fell into two clusters that go with the class without being it.",
    "twins": "Without group labels, two small models found the easiest cue to the class, and the rows that defy it.",
    "words": "Single words cannot tell how two texts relate, so whatever they predict was taken as the shortcut.",
    "classes": "No single shortcut stood out.",
}


def _trade(record: dict[str, Any]) -> list[tuple[str, str]]:
    if not (found := record["thresholds"]):
        return []
    titles = {"figure": FIGURES[record["verdict"]["figure"]], "accuracy": FIGURES["accuracy"]}
    return [(title, plots.across_thresholds(found, key, title, model_names(record))) for key, title in titles.items()]


def _tried(method: dict[str, Any]) -> Table:
    worst = "Worst guessed group" if method["group_source"] == "labels" else "Worst inferred group"
    rows = [
        [entry["name"], *(percent(entry["validation"][key]) for key in ("accuracy", "worst_inferred_group"))]
        for entry in method["candidates"]
    ]
    return Table(["On validation, %", "Accuracy", worst], rows)


def verdict_page(result: Result, values: dict[str, Any]) -> str:
    record, method, (errors, hidden) = result.record, result.record["method"], errors_by_group(result.record)
    return render(
        "verdict.html",
        title=f"{record['recipe']['data']['target'] or record['recipe']['data']['name']}: {method['name']}",
        verdict=record["verdict"],
        verdict_title=verdict_title(record["verdict"]),
        names=model_names(record),
        figures=figures_side_by_side(record),
        identity=identity_parts(record, model_names(record)),
        notes=[*operating_point(record), *what_was_protected(record), *labels_hint(record)],
        has_groups=bool(record["test"]["groups"]),
        errors=errors,
        hidden_cells=hidden,
        trade=_trade(record),
        made=how_it_was_made(record),
        source=_SOURCES[method["group_source"]],
        groups=[group for group in method.get("groups", []) if "words" in group],
        candidates=_tried(method),
        **values | {"curves": []},
    )


def labels_page(result: Result, values: dict[str, Any]) -> str:
    record, data = result.record, result.record["recipe"]["data"]
    details = {
        name: [verdict_line(entry["verdict"]), *([] if entry["verdict"].get("is_too_rare") else _details(entry))]
        for name, entry in record["labels"].items()
    }
    return render(
        "labels.html",
        title=f"{data['target'] or f'{len(details)} labels'}: {record['method']['name']}",
        verdict=record["verdict"],
        verdict_title=verdict_title(record["verdict"]),
        labels=labels_table(record),
        notes=[how_it_was_made(record), *what_was_protected(record), *labels_hint(record)],
        identity=identity_parts(record, with_shipped(record)),
        details=details,
        **values,
    )


def _details(entry: dict[str, Any]) -> list[Table | str]:
    return [*operating_point(entry), figures_side_by_side(entry), groups_table(entry["test"])]
