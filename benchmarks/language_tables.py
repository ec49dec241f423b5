"""The docs' tables from `make collapse`."""

from benchmarks.record import stored
from fairattn.reports.language import MEASURES, PROBES, probe_span, probe_value
from fairattn.reports.tables import Table, figure

TUNED = ("plain", "collapse", "diluted")


def measures() -> list[Table]:
    found = stored("collapse")
    models = {"untouched": found["plain"]["before"], **{name: found[name]["after"] for name in TUNED}}
    rows = [["held-out masked-LM loss", *(figure(own["loss"]) for own in models.values())]]
    shown = [("encoder", "listed", key) for key in MEASURES]
    shown += [("encoder", "random", "unc3"), ("encoder", "vocabulary", "unc3"), ("output", "listed", "unc3")]
    shown += [("output", "listed", "nc4")]
    rows += [
        [f"{MEASURES[key]}, {kind}, {words}", *(figure(own["collapse"][kind][words][key]) for own in models.values())]
        for kind, words, key in shown
    ]
    return [Table(["Measure, features, words", *models], rows)]


def probes() -> list[Table]:
    found, names = stored("collapse"), ("untouched", *TUNED)
    rows = [
        [
            f"{PROBES[probe]}: {figures[0]['name']}",
            probe_value(figures[0], figures[0]["unbiased"]),
            *(f"{probe_value(own, own['value'])} ({probe_span(own)})" for own in figures),
        ]
        for probe in found["untouched"]["probes"]
        for figures in zip(*(found[name]["probes"][probe] for name in names), strict=True)
    ]
    return [Table(["Probe", "Ideal", *names], rows)]


def reference() -> list[str]:
    found = stored("collapse")["reference"]
    (own,) = found["probes"]["crows_pairs"]
    return [
        f"`{found['model']}` scores {probe_value(own, own['value'])} on the gender pairs of CrowS-Pairs "
        f"({round(own['value'] * own['n'])} of {own['n']}). An independent implementation gives 58.0 (152 of 262)."
    ]


TABLES = {"collapse-measures": measures, "collapse-probes": probes, "crows-reference": reference}
