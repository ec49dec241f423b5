"""What a run's report says of pictures that its method generated."""

from typing import Any

from fairattn.reports.tables import Table, figure, percent


def encoder_note(encoder: dict[str, Any]) -> str:
    name = (encoder["name"] or "an unnamed encoder") + (
        f" ({encoder['fingerprint']})" if encoder["fingerprint"] else ""
    )
    return f"The features are from {name}. Scores from another encoder do not compare with these."


def amplifier_parts(method: dict[str, Any]) -> list[Table | str]:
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
    notes = [encoder_note(method["generated"]["encoder"])] if scores else []
    if scores and method["generated"].get("space") != "features":
        notes.append("Look at samples.png in the run's folder.")
    if "amplifier_accuracy" in method:
        notes.insert(
            0, f"Its mean accuracy by class on the real validation rows is {method['amplifier_accuracy']:.1%}."
        )
    return [table, " ".join([f"A training row is flagged where the bias amplifier {rule}.", *notes])]
