"""A finished run of any task, as tables and sentences."""

from collections.abc import Callable

from fairattn.reports.signing import model_facts
from fairattn.reports.tables import Parts, Record, Table, audit_summary, cost_table, figure, percent
from fairattn.reports.verdict import verdict_parts, where_the_models_are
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
    step = f"Selected step {selection['step']:,} by {selection['criterion']}. " if selection["step"] else ""
    return [
        *audit_summary(result.test),
        *amplifier_parts(result.record["method"]),
        *inferred_groups_note(result.record),
        cost_table(result.cost),
        f"{step}Group labels used: {model_facts(result.record)['Group labels used in training']}.",
        place,
    ]


def inferred_groups_note(record: Record) -> list[str]:
    if (accuracy := record["selection"]["validation"].get("worst_inferred_group")) is None:
        return []
    return [
        f"The worst of the inferred groups has {percent(accuracy)}% on validation, which may have chosen the model."
    ]


def encoder_note(encoder: Record) -> str:
    name = encoder["name"] or "an unnamed encoder"
    if encoder["fingerprint"]:
        name += f" ({encoder['fingerprint']})"
    return f"The features are from {name}. Scores from another encoder do not compare with these."


def amplifier_parts(method: Record) -> Parts:
    """What `ddb` generated and flagged."""
    if "flagged" not in method:
        return []
    scores = method.get("generated", {}).get("classes", {})
    rows = [
        [name, percent(share), *(figure(scores[name][key]) for key in ("fid", "kid") if scores)]
        for name, share in method["flagged"].items()
    ]
    table = Table(["Class", "Flagged %", *(["Generated FID", "Generated KID"] if scores else [])], rows)
    rule = {"outliers": "misses with an outlying loss", "errors": "misses"}[method["flag"]]
    notes = [f"A training row is flagged where the bias amplifier {rule}."]
    if "amplifier_accuracy" in method:
        notes.append(f"Its mean accuracy by class on the real validation rows is {method['amplifier_accuracy']:.1%}.")
    if scores:
        notes.append(encoder_note(method["generated"]["encoder"]))
        if method["generated"].get("space") != "features":
            notes.append("Look at samples.png in the run's folder.")
    return [table, " ".join(notes)]
