"""Bringing what an earlier release stored into today's form."""

from typing import Any

from fairattn.errors import warn
from fairattn.runs.folder import RunFolder
from fairattn.runs.overlap import overlap_warnings
from fairattn.runs.upgrade.verdicts import with_todays_verdict
from fairattn.runs.upgrade.words import upgraded_words
from fairattn.settings.yaml_text import read_yaml
from fairattn.support.console import note

RULES = 5  # today's. The three releases had 1, 2 and 4, and a user of the third, 98c4dcb, could ask for 3
DATA, DATA_BEFORE_TEST = "data", "data for training"  # fingerprints


def _rules_in(recipe: dict[str, Any]) -> int | None:
    """None unless a run stored the recipe in format 1. Such a one has every key of `data`."""
    data = recipe.get("data")
    if recipe.get("format") != 1 or not isinstance(data, dict):
        return None
    if recipe.get("task") == "masked_lm":
        return 1  # that task kept the first names of splits
    rules = data.get("rules", 1)
    return rules if "skip_broken_images" in data and rules in (1, 2, 3, 4) else None


def rules_of(folder: RunFolder | None) -> int:
    """Those under which the folder's run began to read its data and prepare its inputs."""
    return (_rules_in(read_yaml(folder.recipe)) or RULES) if folder and folder.recipe.is_file() else RULES


def recipe_to_store(folder: RunFolder, recipe: dict[str, Any]) -> dict[str, Any]:
    """A run that began under earlier rules keeps the format that can say so."""
    if (rules := rules_of(folder)) == RULES:
        return recipe
    return recipe | {"format": 1, "data": recipe["data"] | {"rules": rules}}


def upgraded_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    if _rules_in(recipe) is None:
        return recipe
    return recipe | {"format": 2, "data": {key: value for key, value in recipe["data"].items() if key != "rules"}}


def runnable_recipe(recipe: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Also without a key that is gone, and with a warning if it was set. A finished run's record keeps it."""
    if recipe.get("format") != 1 or recipe.get("task") != "masked_lm" or not isinstance(recipe.get("method"), dict):
        return upgraded_recipe(recipe), []
    method = dict(recipe["method"])
    was_set = method.pop("train_features", False)
    warning = "Left out: method.train_features, which is gone because it added bias. Any new steps train without it."
    return upgraded_recipe(recipe) | {"method": method}, [warning] if was_set else []


def given_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    """One that the user names. Says what is no longer as it was."""
    if _rules_in(recipe) in (1, 2, 3, 4):
        note("An earlier release wrote this recipe. Its own run keeps its splits, and a new run may get others.")
    recipe, left_out = runnable_recipe(recipe)
    for message in left_out:
        warn(message)
    return recipe


def upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """A result."""
    record = record if record["format"] > 1 else _from_format_1(record)
    return with_todays_verdict(record) if "verdict" in record else record


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """It grew over three releases: the first listed no files, and had no one list of warnings."""
    files = ["model", "predictions.csv"] if "selection" in record else ["model"]
    if record.get("group_selected"):
        files.append("predictions-group-selected.csv")
    warnings = [*record.get("method", {}).get("warnings", []), *record["test"].get("warnings", [])]
    added = {"files": files, "warnings": warnings + overlap_warnings(record["data"]), "group_label_rows": None}
    record = added | record | {"recipe": upgraded_recipe(record["recipe"])}
    if "verdict" not in record:
        return record
    record = {"protected": [], "identity_words": {}, "identity_check": None, "mentions": []} | record
    if "shipped" in record:
        return upgraded_words(record)
    # The first verdicts had one opponent, and their candidate was always in `model/`.
    unmeasured = dict.fromkeys(("matched", "operating_point", "thresholds"))
    verdict = {"next_step": "", "figure": "worst_group_accuracy"} | record["verdict"]
    record |= unmeasured | {"shipped": "candidate", "candidate": record["test"], "verdict": verdict}
    return upgraded_words(record)
