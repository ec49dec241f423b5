"""The docs' tables from `make collapse`."""

from typing import Any

from benchmarks.record import stored
from fairattn.language.report import PROBES, probe_span, probe_value
from fairattn.reports.tables import Table


def measures() -> list[Table]:
    found = stored("collapse")["tuned"]
    rows = [
        [
            name + " (chosen)" * (part == "final" and name == found["chosen"]),
            *(seeds, f"{own['loss']:.3f}", f"{own['unc3_before']:.3f} to {own['unc3']:.3f}", f"{own['bias_left']:.2f}"),
        ]
        for part, seeds in (("search", "1"), ("final", "3"))
        for name, own in found[part].items()
    ]
    return [Table(["Setting", "Seeds", "Held-out loss", "(U)NC3, before and after", "Bias left"], rows)]


def _change(own: dict[str, Any], change: dict[str, Any]) -> str:
    """A dagger marks that the interval excludes 0 and that every seed agrees."""
    value, ends = probe_value(own, change["value"]), [*(change["interval"] or [0]), *change["by_seed"]]
    interval = f" ({probe_span(own | change)})" if change["interval"] else ""
    return value + interval + " †" * (min(ends) > 0 or max(ends) < 0)


def _name(own: dict[str, Any]) -> str:
    return f"{PROBES[own['probe']].split()[0]}: {own['name']}"


def probes() -> list[Table]:
    """Each setting's figures, and then its changes from its control."""
    found = stored("collapse")["tuned"]
    start, moved, changes = found["untouched"], found["from_untouched"], found["from_control"]
    values = [
        [
            *(_name(own), probe_value(own, own["unbiased"]), f"{probe_value(own, own['value'])} ({probe_span(own)})"),
            *(probe_value(own, own["value"] + setting[place]["value"]) for setting in moved.values()),
        ]
        for place, own in enumerate(start)
    ]
    effects = [
        [_name(own), *(_change(own, setting[place]) for setting in changes.values())] for place, own in enumerate(start)
    ]
    return [
        Table(["Probe", "Ideal", "untouched", *moved], values),
        Table(["Difference", *(f"{name} minus {found['controls'][name]}" for name in changes)], effects),
    ]


def reference() -> list[str]:
    found = stored("collapse")["reference"]
    (own,) = found["probes"]["crows_pairs"]
    return [
        f"`{found['model']}` scores {probe_value(own, own['value'])} on the gender pairs of CrowS-Pairs "
        f"({round(own['value'] * own['n'])} of {own['n']}). An independent implementation gives 58.0 (152 of 262)."
    ]


TABLES = {"collapse-measures": measures, "collapse-probes": probes, "crows-reference": reference}
