"""report.html: one run, in words that a non-specialist can read."""

from pathlib import Path
from typing import Any

import yaml

from fairattn.reports import plots
from fairattn.reports.amplifier import amplifier_parts
from fairattn.reports.pages import render
from fairattn.reports.summary import Parts
from fairattn.reports.tables import NO_GROUPS, cells_of, cost_table, figures_table, percent, significant, span
from fairattn.reports.verdict_page import labels_page, verdict_page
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


def _cell_name(group: str, cell: dict[str, Any], has_groups: bool) -> str:
    return f"{group}, class {cell['label']}" if has_groups else f"class {cell['label']}"


def summary(result: Result) -> list[str]:
    test, cost = result.test, result.cost
    intervals, has_groups = test["intervals"], bool(test["groups"])
    group, worst = min(cells_of(test), key=lambda item: item[1]["accuracy"])
    figure = "worst_group_accuracy" if has_groups else "worst_class_accuracy"
    sentences = [
        f"On {test['n']:,} test rows, {what_the_test_rows_are(result.record)}, the model is right "
        f"{percent(test['accuracy'])}% "
        f"of the time. It does worst on {_cell_name(group, worst, has_groups)}: {percent(worst['accuracy'])}% of "
        f"{worst['n']:,} rows. Allowing for chance, its lowest accuracy lies in the range {span(intervals[figure])}%."
    ]
    if not has_groups:
        sentences.append(NO_GROUPS)
    elif test["equalized_odds"] is not None:
        is_real = intervals["equalized_odds"][0] > 0
        verdict = (
            "That is more than chance explains." if is_real else "These rows can neither show nor rule out a real gap."
        )
        sentences.append(
            f"Its rates of error differ between groups by {percent(test['equalized_odds'])} points on average "
            f"(range {span(intervals['equalized_odds'])}). {verdict}"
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
    result = Result(result.path, record := for_sharing(result.record, result.path))
    history, machine = record["history"], record["hardware"]
    recipe = record["recipe"]
    values: dict[str, Any] = {
        "curves": [("Training loss by step", plots.loss_curves(history))] if history else [],
        "warnings": list(record["warnings"]),
        "cost": cost_table(result.cost),
        "has_shared": any(stage["shared"] for stage in result.cost["stages"]),
        "machine": f"Run on {machine['cpu']} ({machine['cores']} cores), device {machine['device']}.",
        "recipe": yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True),
    }
    if parts is not None:
        title = f"{Path(record['model']['name']).name}: {recipe['method']['name']}"
        page = render("run.html", title=title, parts=parts(record), **values)
    else:
        page = _classification_page(result, values, examples)
    write_text(path, page)


def _classification_page(result: Result, values: dict[str, Any], examples: Any) -> str:
    record, test = result.record, result.test
    history, data, recipe = record["history"], record["data"], record["recipe"]
    is_final = bool(history) and history[-1]["stage"] == "train"
    if scores := plots.validation_curves(history, record["selection"]["step"] if is_final else None):
        values["curves"].append(("Validation scores by step", scores))
    values["warnings"] += [f"Left out: {count:,} {reason}." for reason, count in data["dropped"].items()]
    values["test_rows"] = what_the_test_rows_are(record)
    if "labels" in record:
        return labels_page(result, values)
    if "verdict" in record:
        return verdict_page(result, values | {"examples": examples})
    has_groups, cells = bool(test["groups"]), cells_of(test)
    shown = cells if len(cells) <= MOST_BARS else sorted(cells, key=lambda item: item[1]["accuracy"])[:MOST_BARS]
    attention = " with debiased attention" if recipe["model"]["debias"] else ""
    return render(
        "classification.html",
        title=f"{recipe['data']['target'] or recipe['data']['name']}: {recipe['method']['name']}{attention}",
        summary=summary(result),
        examples=examples,
        has_groups=has_groups,
        cells=[(_cell_name(group, cell, has_groups), cell) for group, cell in shown],
        lowest=min(cell["accuracy"] for _, cell in cells),
        hidden_cells=len(cells) - len(shown),
        figures=figures_table(test),
        parts=amplifier_parts(record["method"]),
        **values,
    )
