"""report.html: one run, in words that a non-specialist can read."""

from pathlib import Path
from typing import Any

import yaml

from fairattn.reports import plots, tables, verdict
from fairattn.reports.amplifier import amplifier_parts
from fairattn.reports.identity import identity_parts, what_was_protected
from fairattn.reports.labels import labels_table
from fairattn.reports.pages import render
from fairattn.reports.slices import slice_parts
from fairattn.reports.summary import Parts
from fairattn.reports.tables import FIGURES, NO_GROUPS, Record, Table, cells_of, percent, significant, span
from fairattn.runs.next_step import advice_and_command, shareable
from fairattn.runs.overlap import what_the_test_rows_are
from fairattn.runs.result import Result
from fairattn.runs.sharing import for_sharing
from fairattn.support.files import write_text

MOST_BARS = 60
_LABELS_USED = {
    "none": "No group labels were used to train or to choose this model.",
    "validation": "Group labels of the validation rows were used to choose or adjust this model.",
    "train": "This model was trained with group labels.",
}
_SOURCES = {
    "labels": "The labels of a few rows gave a guess for the other rows, which only shapes the model.",
    "clusters": "Without group labels, the rows fell into two clusters that go with the class without being it.",
    "twins": "Without group labels, two small models found the easiest shortcut, and the rows that defy it.",
    "words": "Single words cannot tell how two texts relate, so whatever they predict was taken as the shortcut.",
    "classes": "No single shortcut stood out.",
}


def _cell_name(group: str, cell: Record, has_groups: bool) -> str:
    return f"{group}, class {cell['label']}" if has_groups else f"class {cell['label']}"


def summary(result: Result) -> list[str]:
    test, cost = result.test, result.cost
    intervals, has_groups = test["intervals"], bool(test["groups"])
    group, worst = min(cells_of(test), key=lambda item: item[1]["accuracy"])
    figure = "worst_group_accuracy" if has_groups else "worst_class_accuracy"
    sentences = [
        f"On {test['n']:,} test rows, {what_the_test_rows_are(result.record)}, the model is right "
        f"{percent(test['accuracy'])}% of the time. It does worst on {_cell_name(group, worst, has_groups)}: "
        f"{percent(worst['accuracy'])}% of {worst['n']:,} rows. Allowing for chance, its lowest accuracy lies in the "
        f"range {span(intervals[figure])}%."
    ]
    if not has_groups:
        sentences.append(NO_GROUPS)
    elif test["equalized_odds"] is not None:
        is_real = intervals["equalized_odds"][0] > 0
        reading = (
            "That is more than chance explains." if is_real else "These rows can neither show nor rule out a real gap."
        )
        sentences.append(
            f"Its rates of error differ between groups by {percent(test['equalized_odds'])} points on average "
            f"(range {span(intervals['equalized_odds'])}). {reading}"
        )
    if (inferred := result.record["selection"]["validation"].get("worst_inferred_group")) is not None:
        sentences.append(
            f"The method inferred groups of its own. On the worst of them the model is right {percent(inferred)}% of "
            "the time, measured on the validation rows, which may have helped to choose it."
        )
    rows = result.record["group_label_rows"]
    sentences.append(
        f"{_LABELS_USED[result.group_labels]} "
        + (f"They were those of {rows:,} rows. " if rows else "")
        + f"Making it took {significant(cost['seconds'])} seconds and "
        f"{significant(cost['energy_wh'])} Wh ({cost['energy_source']})."
    )
    return sentences


def write_report(
    result: Result, path: Path, examples: dict[str, list[tuple[str, Any]]] | None = None, parts: Parts | None = None
) -> None:
    record = for_sharing(result.record, result.path)
    machine, recipe = record["hardware"], record["recipe"]
    values: dict[str, Any] = {
        "warnings": list(record["warnings"]),
        "cost": tables.cost_table(record["cost"]),
        "has_shared": any(stage["shared"] for stage in record["cost"]["stages"]),
        "machine": f"Run on {machine['cpu']} ({machine['cores']} cores), device {machine['device']}.",
        "recipe": yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True),
    }
    if parts is not None:
        title = f"{Path(record['model']['name']).name}: {recipe['method']['name']}"
        page = render("run.html", title=title, parts=parts(record), curves=_loss_curve(record), **values)
    else:
        page = _classification_page(Result(result.path, record), values | {"examples": examples})
    write_text(path, page)


def _loss_curve(record: Record) -> list[tuple[str, str]]:
    return [("Training loss by step", plots.loss_curves(record["history"]))] if record["history"] else []


def _curves(record: Record) -> list[tuple[str, str]]:
    history = record["history"]
    is_final = bool(history) and history[-1]["stage"] == "train"
    scores = plots.validation_curves(history, record["selection"]["step"] if is_final else None)
    return _loss_curve(record) + ([("Validation scores by step", scores)] if scores else [])


def _classification_page(result: Result, values: dict[str, Any]) -> str:
    record, test = result.record, result.test
    data, recipe = record["data"], record["recipe"]
    values["warnings"] += [f"Left out: {count:,} {reason}." for reason, count in data["dropped"].items()]
    if "verdict" in record:
        values["verdict"] = record["verdict"]
        values["step"], *values["commands"] = advice_and_command(record["verdict"]["next_step"], shareable(result.path))
        values["verdict_title"] = verdict.verdict_title(record["verdict"])
        values["test_rows"] = what_the_test_rows_are(record)
        values["slices"] = slice_parts(record, verdict.model_names(record))
        values["identity"] = identity_parts(record, verdict.with_shipped(record))
        return _labels_page(record, values) if "labels" in record else _verdict_page(record, values)
    has_groups, cells = bool(test["groups"]), cells_of(test)
    shown = cells if len(cells) <= MOST_BARS else sorted(cells, key=lambda item: item[1]["accuracy"])[:MOST_BARS]
    attention = " with debiased attention" if recipe["model"]["debias"] else ""
    return render(
        "classification.html",
        title=f"{recipe['data']['target'] or recipe['data']['name']}: {recipe['method']['name']}{attention}",
        summary=summary(result),
        has_groups=has_groups,
        cells=[(_cell_name(group, cell, has_groups), cell) for group, cell in shown],
        lowest=min(cell["accuracy"] for _, cell in cells),
        hidden_cells=len(cells) - len(shown),
        figures=tables.figures_table(test),
        parts=amplifier_parts(record["method"]),
        curves=_curves(record),
        **values,
    )


def _trade(record: Record) -> list[tuple[str, str]]:
    if not (trade := record["thresholds"]):
        return []
    figure = trade.get("figure", record["verdict"]["figure"])
    titles = {"figure": verdict.figure_title(figure, record["test"]), "accuracy": FIGURES["accuracy"]}
    names = verdict.model_names(record)
    return [(title, plots.across_thresholds(trade, key, title, names)) for key, title in titles.items()]


def _tried(method: Record) -> Table:
    worst = "Worst guessed group" if method["group_source"] == "labels" else "Worst inferred group"
    rows = [
        [entry["name"], *(percent(entry["validation"][key]) for key in ("accuracy", "worst_inferred_group"))]
        for entry in method["candidates"]
    ]
    return Table(["On validation, %", "Accuracy", worst], rows)


def _verdict_page(record: Record, values: dict[str, Any]) -> str:
    method, (errors, hidden) = record["method"], verdict.errors_by_group(record)
    return render(
        "verdict.html",
        title=f"{record['recipe']['data']['target'] or record['recipe']['data']['name']}: {method['name']}",
        names=verdict.model_names(record),
        figures=verdict.figures_side_by_side(record),
        notes=[
            *verdict.what_the_groups_rest_on(record),
            *verdict.operating_point(record),
            *what_was_protected(record),
            *verdict.labels_hint(record),
        ],
        has_groups=bool(record["test"]["groups"]),
        errors=errors,
        hidden_cells=hidden,
        trade=_trade(record),
        made=verdict.how_it_was_made(record),
        source=_SOURCES[method["group_source"]],
        groups=[group for group in method.get("groups", []) if "words" in group],
        candidates=_tried(method),
        curves=[],
        **values,
    )


def _labels_page(record: Record, values: dict[str, Any]) -> str:
    details: dict[str, list[Table | str]] = {}
    for name, entry in record["labels"].items():
        details[name] = [verdict.verdict_line(entry["verdict"])]
        if not entry["verdict"].get("is_too_rare"):
            details[name] += verdict.operating_point(entry)
            details[name] += [verdict.figures_side_by_side(entry), tables.groups_table(entry["test"])]
    target = record["recipe"]["data"]["target"] or f"{len(details)} labels"
    notes = [
        *verdict.what_the_groups_rest_on(record),
        verdict.how_it_was_made(record),
        *what_was_protected(record),
        *verdict.labels_hint(record),
    ]
    values |= {"labels": labels_table(record), "notes": notes, "details": details, "curves": _curves(record)}
    return render("labels.html", title=f"{target}: {record['method']['name']}", **values)
