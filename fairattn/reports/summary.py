"""A finished run of any task, as tables and sentences."""

from fairattn.reports.generative import amplifier_parts, generation_parts
from fairattn.reports.language import masked_lm_parts
from fairattn.reports.tables import Table, audit_summary, cost_table, labels_used, percent
from fairattn.reports.verdict import verdict_summary
from fairattn.runs.result import Result

TASK_PARTS = {"generation": generation_parts, "masked_lm": masked_lm_parts}


def run_summary(result: Result) -> list[Table | str]:
    place = f"The run is in {result.path}; open report.html there."
    if result.task in TASK_PARTS:
        return [*TASK_PARTS[result.task](result.record), cost_table(result.cost), place]
    if "verdict" in result.record:
        return [*verdict_summary(result), place]
    selection = result.record["selection"]
    inferred = selection["validation"].get("worst_inferred_group")
    return [
        *audit_summary(result.test),
        *amplifier_parts(result.record["method"]),
        *([] if inferred is None else [f"Worst inferred group on validation: {percent(inferred)}%."]),
        cost_table(result.cost),
        f"Selected step {selection['step']:,} by {selection['criterion']}. " * bool(selection["step"])
        + f"Group labels used: {labels_used(result.record)}.",
        place,
    ]
