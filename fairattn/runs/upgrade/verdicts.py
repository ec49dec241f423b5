"""The verdicts of a2b48fc and 98c4dcb, whose `no_difference` also stood for today's `inconclusive`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairattn.errors import FairattnError
from fairattn.metrics.intervals import Estimate
from fairattn.metrics.margin import MARGIN, is_within_margin
from fairattn.runs.folder import ROLES
from fairattn.runs.next_step import ANNOTATE

_ALL_OF_THE_GAIN = " As far as these rows can tell, a moved threshold is all of the gain."
_COUNT_OF_ROWS = "Label the groups of"
_NOT_ON_THIS_EVIDENCE = (
    "Do not ship on this evidence: these rows cannot tell. The release that made this run called that no difference."
)
MAKING_AGAIN = "Delete its result.json and run the command that made it, which goes on from its checkpoints."


def check_has_three_models(record: Mapping[str, Any], run: Path) -> None:
    if record["matched"] is None:
        raise FairattnError(
            f"An earlier release made {run}, and did not test its plain model at the same threshold. {MAKING_AGAIN}"
        )


def with_todays_verdict(record: dict[str, Any]) -> dict[str, Any]:
    """Its figures and what shipped stay. Its outcome and advice become those that the figures bear out."""
    if "price" in record["verdict"]:
        return record
    engine, data = record["method"].get("engine") or {}, record["data"]
    if "labels" not in record:
        return _of_target(record, engine, data["positive"])
    entries = zip(record["labels"].items(), engine, strict=True)
    labels = {name: _of_target(entry, its_engine, name) for (name, entry), its_engine in entries}
    verdict = _unmeasured(record["verdict"])
    undecided = verdict["labels"]["no_difference"]
    equal = [name for name in undecided if labels[name]["verdict"]["outcome"] == "no_difference"]
    by_outcome = {"no_difference": equal, "inconclusive": [name for name in undecided if name not in equal]}
    verdict["labels"] = verdict["labels"] | by_outcome
    if verdict["outcome"] == "no_difference" and by_outcome["inconclusive"]:
        verdict = _inconclusive(verdict)
    return record | {"labels": labels, "verdict": verdict}


def _of_target(entry: dict[str, Any], engine: Mapping[str, Any], positive: str | None) -> dict[str, Any]:
    verdict, point = _unmeasured(entry["verdict"]), entry["operating_point"]
    if "figure" in verdict:
        verdict["levels"] = {role: entry[role][verdict["figure"]] for role in ROLES if entry[role]}
    if verdict.get("threshold_is_the_gain") and verdict["gain_over_matched"]["value"] > 0:
        verdict |= {"threshold_is_the_gain": False, "text": verdict["text"].replace(_ALL_OF_THE_GAIN, "")}
    is_balanced = not point or point["name"] == "balanced"
    if verdict["outcome"] == "no_difference" and not engine.get("unchanged") and not _is_equal(verdict, is_balanced):
        verdict = _inconclusive(verdict)
    if point:
        point = point | {"class": positive if "=" in point["name"] else None}
    return entry | {"verdict": verdict, "operating_point": point}


def _unmeasured(verdict: dict[str, Any]) -> dict[str, Any]:
    verdict = verdict | {"price": None, "annotated_rows": None}
    if verdict["outcome"] == "unverified" and verdict["next_step"].startswith(_COUNT_OF_ROWS):
        verdict |= {"next_step": ANNOTATE, "rows_to_settle": None}
    return verdict


def _is_equal(verdict: Mapping[str, Any], is_balanced: bool) -> bool:
    """Models that answered alike got an interval of no width, however few the rows. Then the other one must tell."""
    plain = Estimate(**verdict.get("gain_over_plain") or verdict["worst_group_gain"])
    matched = Estimate(**verdict["gain_over_matched"]) if "gain_over_matched" in verdict else plain
    if matched.low == matched.high:
        return plain.low >= -MARGIN and plain.low < plain.high
    return is_within_margin(matched) and (plain.low >= -MARGIN or not is_balanced)


def _inconclusive(verdict: dict[str, Any]) -> dict[str, Any]:
    step = verdict["next_step"] if verdict.get("is_near_chance") else _NOT_ON_THIS_EVIDENCE
    return verdict | {"outcome": "inconclusive", "next_step": step}
