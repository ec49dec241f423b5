"""A repair that an earlier release began had its default budget whatever else the user asked for."""

from typing import Any

from fairattn.runs.folder import RunFolder
from fairattn.runs.upgrade.records import RULES, rules_of


def earlier_default_budget(folder: RunFolder) -> dict[str, Any]:
    """The key of `method` with which the same command is still the folder's run."""
    return {"max_accuracy_loss": 0.03} if rules_of(folder) < RULES else {}
