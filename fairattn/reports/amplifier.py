"""What a run's report says of pictures that its method generated."""

from fairattn.reports.tables import Parts, Record, Table, figure, percent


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
