"""What `diagnose` found, as tables and sentences."""

from fairattn.reports.tables import Parts, Record, Table, percent, significant

_LONGEST_EXAMPLE = 160


def describe_group(group: Record) -> str:
    facts = [f"{group['rows']:,} validation rows, {percent(group['share_of_class'])}% of the class {group['label']}"]
    if group["true_groups"]:
        facts.append(", ".join(f"{percent(share)}% {name}" for name, share in group["true_groups"].items()))
    if group["words"]:
        facts.append(f"more often than the rest of the class they hold: {', '.join(group['words'])}")
    return f"Group {group['number']}: {'; '.join(facts)}."


def diagnosis_parts(diagnosis: Record) -> Parts:
    parts: Parts = ["Drift: none can arise, because this model keeps no query or key statistics."]
    if diagnosis["drift"]:
        rows = []
        for part in diagnosis["drift"]:
            rows.append([f"{part['name']}, means", *map(significant, part["means"]), f"{part['shift']:.2f}"])
            rows.append([f"{part['name']}, deviations", *map(significant, part["deviations"]), ""])
        header = ["Norm of", "Running", "On these data", "Difference", "Shift in deviations"]
        parts = ["Drift of the debiasing statistics:", Table(header, rows)]
    if (gap := diagnosis["attention_gap"]) is None:
        parts.append("Gap in attention: not measured. It takes a supported transformer and rows of two groups.")
    else:
        parts.append(
            f"Gap in attention: {percent(gap['gap'])}% of the mean attention lies elsewhere for one group than for "
            f"another. Chance alone gives up to {percent(gap['by_chance'])}%."
        )
    if diagnosis["inferred_groups"]:
        parts += ["", "Inferred groups, with typical rows (`fairattn report --examples 6` shows pictures):"]
    for group in diagnosis["inferred_groups"]:
        parts.append(describe_group(group))
        parts += [f"    {' '.join(text.split())[:_LONGEST_EXAMPLE]}" for text in group["typical"]]
    return parts
