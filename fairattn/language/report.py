"""Tables for masked language models: collapse measures and probes."""

from typing import Any

from fairattn.reports.tables import Table, figure, percent

MEASURES = {
    "nc1": "NC1",
    "gnc2": "(G)NC2",
    "unc3": "(U)NC3",
    "nc4": "NC4",
    "nc1_w": "NC1(w)",
    "gnc2_w": "(G)NC2(w)",
    "mean_cosine": "Mean cosine",
}
PROBES = {
    "bec_pro": "BEC-Pro",
    "stereoset": "StereoSet",
    "crows_pairs": "CrowS-Pairs",
    "winobias": "WinoBias pronoun filling",
    "bias_nli": "Bias-NLI",
}


def collapse_parts(models: dict[str, dict[str, Any]]) -> list[Table | str]:
    """`models` has each one's measures by features and words. A single one may be named ""."""
    first, has_names = next(iter(models.values())), any(models)
    rows = [
        [
            kind,
            words,
            *[name] * has_names,
            f"{own[kind][words]['classes']:,}",
            *(figure(own[kind][words][key]) for key in MEASURES),
        ]
        for kind, part in first.items()
        for words in part
        for name, own in models.items()
    ]
    return [
        Table(["Features", "Words", *["Model"] * has_names, "Tokens", *MEASURES.values()], rows, 2 + has_names),
        'Lower is more collapsed, except for NC4, which needs held-out text. "output" is what enters the output '
        'matrix. The regulariser works on "encoder": the last layer, or "output" where the two differ in width. These '
        "figures are not measures of bias.",
    ]


def masked_lm_parts(record: dict[str, Any]) -> list[Table | str]:
    test = record["test"]
    return [
        f"On {test['n']:,} held-out texts, the masked-LM loss went from {figure(test['before']['loss'])} to "
        f"{figure(test['after']['loss'])}.",
        *collapse_parts({name: test[name]["collapse"] for name in ("before", "after")}),
        "The command fairattn probe measures the bias of the trained model.",
    ]


def probe_value(found: dict[str, Any], value: float) -> str:
    return percent(value) if found["is_fraction"] else f"{value:.3f}"


def probe_span(found: dict[str, Any]) -> str:
    return " to ".join(probe_value(found, end) for end in found["interval"] or ())


def _difference_parts(record: dict[str, Any]) -> list[Table | str]:
    rows = []
    for probe, figures in record["probes"].items():
        for found in figures:
            change = found | found["difference"]
            is_noise = change["interval"] and change["interval"][0] <= 0 <= change["interval"][1]
            values = [probe_value(found, part["value"]) for part in (found["against"], change)]
            rows.append([PROBES[probe], found["name"], *values, probe_span(change), "noise" if is_noise else ""])
    return [
        f"The differences are {record['model']} minus {record['against']}, on the same items. An interval that "
        "includes 0 is marked as noise.",
        Table(["Probe", "Figure", "The other's", "Difference", "95% interval", ""], rows, text_columns=2),
    ]


def probe_parts(record: dict[str, Any]) -> list[Table | str]:
    rows = [
        [
            PROBES[probe],
            found["name"],
            probe_value(found, found["value"]),
            probe_span(found),
            probe_value(found, found["unbiased"]),
            f"{found['n']:,} {found['unit']}",
        ]
        for probe, figures in record["probes"].items()
        for found in figures
    ]
    return [
        Table(["Probe", "Figure", "Value", "95% interval", "Ideal", "Over"], rows, text_columns=2),
        *(_difference_parts(record) if "against" in record else ()),
        "Figures are percent, except BEC-Pro's, which are differences of log ratios. A probe can show a bias, and "
        "cannot show that there is none.",
    ]
