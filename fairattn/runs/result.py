"""result.json, which marks a run as finished."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairattn.errors import FairattnError
from fairattn.runs.folder import ROLES, RunFolder
from fairattn.runs.upgrade.records import upgraded, upgraded_recipe
from fairattn.settings.yaml_text import read_yaml
from fairattn.support.files import check_format, read_json
from fairattn.support.pending import finish_pending

FORMAT = 2
BY_LABEL = "by label"  # what ships, where that is not the same for all labels
_SECTIONS = ("test", "cost", "data", "recipe")


@dataclass(frozen=True)
class Result:
    """A finished run. `record` is all of its result.json."""

    path: Path
    record: dict[str, Any]

    @property
    def task(self) -> str:
        return self.record["task"]

    @property
    def local_recipe(self) -> dict[str, Any]:
        """With the paths that result.json leaves out."""
        file = RunFolder(self.path).recipe
        return upgraded_recipe(read_yaml(file)) if file.is_file() else self.record["recipe"]

    @property
    def test(self) -> dict[str, Any]:
        return self.record["test"]

    @property
    def cost(self) -> dict[str, Any]:
        return self.record["cost"]

    @property
    def group_labels(self) -> str:
        return self.record["group_labels"]

    def of_model(self, name: str) -> "Result":
        """With the audits of the model in the run's folder of that name as its `test`. It is then `described`."""
        record = self.record
        if name == record.get("shipped") or not (name in ROLES and record.get(name)):
            return self
        changes = {"test": record[name], "described": name}
        if "labels" in record:
            changes["labels"] = {label: entry | {"test": entry[name]} for label, entry in record["labels"].items()}
        return Result(self.path, record | changes)


def shipped_roles(record: dict[str, Any]) -> list[str]:
    """For each target of a result with a verdict."""
    return [entry["shipped"] for entry in record.get("labels", {"": record}).values()]


def read_result(path: Path) -> Result:
    folder = RunFolder(path)
    finish_pending(path)
    if not folder.result.is_file():
        if folder.recipe.is_file():
            raise FairattnError(f"The run in {path} is not finished. Run the same train command again to finish it.")
        raise FairattnError(f"{path} is no run folder. Name the folder that was given to `fairattn train --out`.")
    record = read_json(folder.result)
    check_format(record, FORMAT, folder.result)
    for name in (*_SECTIONS, *["selection"] * (record.get("task") == "classification")):
        if not isinstance(record.get(name), dict):
            raise FairattnError(f"{folder.result} lacks its `{name}`. Delete it and run the same train command again.")
    return Result(path, upgraded(record))
