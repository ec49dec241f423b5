"""A finished run of any task, as tables and sentences."""

from collections.abc import Callable

from fairattn.reports.amplifier import amplifier_parts
from fairattn.reports.tables import Record, Table, audit_summary, cost_table, labels_used, percent
from fairattn.reports.verdict import verdict_parts, where_the_models_are
from fairattn.runs.result import Result

Parts = Callable[[Record], list[Table | str]]  # of a result that is no classifier's


def run_summary(result: Result, parts: Parts | None = None) -> list[Table | str]:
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
        f"{step}Group labels used: {labels_used(result.record)}.",
        place,
    ]
