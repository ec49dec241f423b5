"""A finished run of any task, as tables and sentences."""

from collections.abc import Callable

from fairattn.reports.amplifier import amplifier_parts
from fairattn.reports.signing import model_facts
from fairattn.reports.tables import (
    NO_GROUPS,
    Parts,
    Record,
    audit_summary,
    cells_of,
    cost_table,
    percent,
    significant,
    span,
)
from fairattn.reports.verdict import verdict_parts, where_the_models_are
from fairattn.runs.overlap import what_the_test_rows_are
from fairattn.runs.result import Result

OwnParts = Callable[[Record], Parts]  # of a result that is no classifier's


def run_summary(result: Result, parts: OwnParts | None = None) -> Parts:
    """For the terminal."""
    place = f"The run is in {result.path}; open report.html there."
    if parts is not None:
        return [*parts(result.record), cost_table(result.cost), place]
    if "verdict" in result.record:
        return [*verdict_parts(result), where_the_models_are(result), place]
    selection = result.record["selection"]
    inferred = selection["validation"].get("worst_inferred_group")
    step = f"Selected step {selection['step']:,} by {selection['criterion']}. " if selection["step"] else ""
    return [
        *audit_summary(result.test),
        *amplifier_parts(result.record["method"]),
        *([] if inferred is None else [f"Worst inferred group on validation: {percent(inferred)}%."]),
        cost_table(result.cost),
        f"{step}Group labels used: {model_facts(result.record)['Group labels used']}.",
        place,
    ]


def named_cells(audit: Record) -> dict[str, Record]:
    return {f"{group}, " * bool(audit["groups"]) + f"class {cell['label']}": cell for group, cell in cells_of(audit)}


def in_plain_words(record: Record) -> list[str]:
    """Of a classifier that has no verdict, for a reader who is no specialist."""
    test, cost = record["test"], record["cost"]
    name, worst = min(named_cells(test).items(), key=lambda item: item[1]["accuracy"])
    lowest = test["intervals"]["worst_group_accuracy" if test["groups"] else "worst_class_accuracy"]
    sentences = [
        f"On {test['n']:,} test rows, {what_the_test_rows_are(record)}, the model is right "
        f"{percent(test['accuracy'])}% of the time. It does worst on {name}: {percent(worst['accuracy'])}% of "
        f"{worst['n']:,} rows. Allowing for chance, its lowest accuracy lies in the range {span(lowest)}%."
    ]
    if not test["groups"]:
        sentences.append(NO_GROUPS)
    elif gap := test["intervals"]["equalized_odds"]:
        reading = (
            "That is more than chance explains."
            if gap[0] > 0
            else "These rows can neither show nor rule out a real gap."
        )
        sentences.append(
            f"Its rates of error differ between groups by {percent(test['equalized_odds'])} points on average "
            f"(range {span(gap)}). {reading}"
        )
    if (inferred := record["selection"]["validation"].get("worst_inferred_group")) is not None:
        sentences.append(
            f"The method inferred groups of its own. On the worst of them the model is right {percent(inferred)}% of "
            "the time, measured on the validation rows, which may have helped to choose it."
        )
    spent = f"{significant(cost['seconds'])} seconds and {significant(cost['energy_wh'])} Wh ({cost['energy_source']})"
    return [*sentences, f"Making it took {spent}."]
