"""The docs' tables from `make collapse`."""

from typing import Any

from benchmarks.record import stored
from fairattn.language.report import PROBES, probe_span, probe_value
from fairattn.reports.tables import Table


def measures() -> list[Table]:
    found = stored("collapse")["tuned"]
    rows = [
        [
            name + " (chosen)" * (name in found["chosen"].values()),
            *(f"{own['loss']:.3f}", f"{own['unc3']:.4f}", f"{own['bias_left']:.2f}"),
        ]
        for name, own in ({"plain": found["control"]} | found["settings"]).items()
    ]
    return [Table(["Term and weight", "Held-out loss", "(U)NC3 of the listed words", "Bias left"], rows)]


def _change(own: dict[str, Any], change: dict[str, Any]) -> str:
    """A dagger marks that the interval excludes 0 and that every seed agrees."""
    value, ends = probe_value(own, change["value"]), [*(change["interval"] or [0]), *change["by_seed"]]
    interval = f" ({probe_span(own | change)})" if change["interval"] else ""
    return value + interval + " †" * (min(ends) > 0 or max(ends) < 0)


def probes() -> list[Table]:
    found = stored("collapse")["tuned"]
    chosen = list(found["chosen"].values())
    rows = [
        [
            f"{PROBES[own['probe']]}: {own['name']}",
            *(probe_value(own, own[key]) for key in ("unbiased", "untouched", "value")),
            *(_change(own, found["settings"][name]["changes"][place]) for name in chosen),
        ]
        for place, own in enumerate(found["control"]["figures"])
    ]
    return [Table(["Probe", "Ideal", "untouched", "plain", *(f"{name} minus plain" for name in chosen)], rows)]


def reference() -> list[str]:
    found = stored("collapse")["reference"]
    (own,) = found["probes"]["crows_pairs"]
    return [
        f"`{found['model']}` scores {probe_value(own, own['value'])} on the gender pairs of CrowS-Pairs "
        f"({round(own['value'] * own['n'])} of {own['n']}). An independent implementation gives 58.0 (152 of 262)."
    ]


TABLES = {"collapse-measures": measures, "collapse-probes": probes, "crows-reference": reference}
