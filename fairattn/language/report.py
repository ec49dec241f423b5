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
    first, title = next(iter(models.values())), ["Model"] if any(models) else []
    rows = []
    for kind in first:
        for words in first[kind]:
            for name, measures in models.items():
                names, values = [kind, words, name] if title else [kind, words], measures[kind][words]
                rows.append([*names, f"{values['classes']:,}", *(figure(values[key]) for key in MEASURES)])
    return [
        Table(["Features", "Words", *title, "Tokens", *MEASURES.values()], rows, text_columns=2 + len(title)),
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


def probe_value(result: dict[str, Any], value: float) -> str:
    return percent(value) if result["is_fraction"] else f"{value:.3f}"


def probe_span(result: dict[str, Any]) -> str:
    return " to ".join(probe_value(result, end) for end in result["interval"] or ())


def _difference_parts(record: dict[str, Any]) -> list[Table | str]:
    rows = []
    for probe, figures in record["probes"].items():
        for result in figures:
            change = result | result["difference"]
            is_noise = change["interval"] and change["interval"][0] <= 0 <= change["interval"][1]
            values = [probe_value(result, part["value"]) for part in (result["against"], change)]
            rows.append([PROBES[probe], result["name"], *values, probe_span(change), "noise" if is_noise else ""])
    return [
        f"The differences are {record['model']} minus {record['against']}, on the same items. An interval that "
        "includes 0 is marked as noise.",
        Table(["Probe", "Figure", "The other's", "Difference", "95% interval", ""], rows, text_columns=2),
    ]


def probe_parts(record: dict[str, Any]) -> list[Table | str]:
    rows = []
    for probe, figures in record["probes"].items():
        for result in figures:
            values = [probe_value(result, result["value"]), probe_span(result), probe_value(result, result["unbiased"])]
            rows.append([PROBES[probe], result["name"], *values, f"{result['n']:,} {result['unit']}"])
    return [
        Table(["Probe", "Figure", "Value", "95% interval", "Ideal", "Over"], rows, text_columns=2),
        *(_difference_parts(record) if "against" in record else ()),
        "Figures are percent, except BEC-Pro's, which are differences of log ratios. A probe can show a bias, and "
        "cannot show that there is none.",
    ]
